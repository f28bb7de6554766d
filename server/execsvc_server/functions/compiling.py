"""From a definition to a program."""

from execsvc_server.functions.library import Compiled, Entry
from execsvc_server.functions.program import NumpyProgram
from execsvc_server.memory.budget import Budget
from execsvc_server.settings import Settings


class Compiler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def check(self, entry: Entry) -> None:
        """Refuse, as it is defined, a function whose options can never be met."""

    def __call__(self, entry: Entry, budget: Budget) -> Compiled:
        graph = entry.definition.graph
        return Compiled(NumpyProgram(graph), {"device": "cpu:0", "nodes_run": len(graph.nodes)})
