"""From a definition to a program: the optimizers, and then XLA or NumPy."""

import logging
import sys
from typing import Any

from execsvc.devices import CPU
from execsvc.errors import UnimplementedError
from execsvc.graph.graph import Graph
from execsvc.graph.passes.names import BUILT_IN, check_names
from execsvc_server.functions.library import Compiled, Entry
from execsvc_server.functions.plugins import Plugins
from execsvc_server.functions.program import NumpyProgram
from execsvc_server.functions.requirements import check_jit
from execsvc_server.memory.budget import Budget, Charge, OverBudget
from execsvc_server.settings import Settings

logger = logging.getLogger("execsvc")


class Compiler:
    def __init__(self, settings: Settings) -> None:
        self._jit = settings.jit
        self._cpu_devices = settings.cpu_devices
        self._choices = {
            name: word == "on" for name, word in settings.optimizer.items() if word != "default"
        }
        self._plugins = Plugins(settings.plugin)
        for failure in self._plugins.load_failures():
            logger.warning("%s", failure)

    @property
    def is_in_xla(self) -> bool:
        """A compilation that was given up goes on, on a thread that the reactor does not know."""
        if "jax" not in sys.modules:
            return False
        from execsvc_server.functions.xla.patience import is_compiling

        return is_compiling()

    def plugin_stats(self) -> dict[str, Any]:
        return self._plugins.stats()

    def check(self, entry: Entry) -> None:
        """Refuse, as it is defined, a function whose options can never be met."""
        check_names(entry.options.optimizers, (*BUILT_IN, *self._plugins.optimizers))
        check_jit(entry.options.jit, "jit=True")

    def __call__(self, entry: Entry, budget: Budget) -> Compiled:
        # Only now, since most daemons run no function.
        from execsvc_server.functions.optimizing import Optimization

        choices = {**self._choices, **entry.options.optimizers}
        work = Optimization(entry.label, entry.definition.graph, choices, self._plugins)
        work.rewrite(budget)
        compiled, facts = None, {"device": CPU, "jit": False}
        if self._jit if entry.options.jit is None else entry.options.jit:
            try:
                compiled = _compile_with_xla(work.graph, budget, self._cpu_devices)
            except (UnimplementedError, OverBudget) as refusal:
                facts["jit_refusal"] = str(refusal)
        if compiled is None:
            work.reuse_buffers()
            compiled = Compiled(NumpyProgram(work.graph), work.graph, {}, facts)
        compiled.facts.update(
            nodes_run=len(work.graph.nodes), optimizers=work.reports, failures=work.failures
        )
        return compiled


def _compile_with_xla(graph: Graph, budget: Budget, cpu_devices: int) -> Compiled:
    from execsvc_server.functions.xla import compile_with_xla

    whole = budget
    while whole.whole is not None:
        whole = whole.whole
    program = compile_with_xla(graph, whole.limit, cpu_devices)
    copies = Charge(budget, program.held_bytes, "XLA's copy of a function's constants")
    # The constants too, since those that an optimizer made are charged for as long as they live.
    facts = {"device": program.device, "jit": True}
    return Compiled(program, graph, {}, facts, (copies, graph.constants))
