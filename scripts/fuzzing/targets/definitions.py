"""Definitions of functions. One that is accepted must travel again, be optimized and run."""

from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

import msgpack
import numpy as np

from execsvc.graph import nests
from execsvc.graph.checking import infer_types
from execsvc.graph.graph import operand_of
from execsvc.graph.packing import from_item, to_item
from execsvc.ops.table import all_ops
from execsvc_server.functions.callers import Errand
from execsvc_server.functions.library import Entry
from execsvc_server.functions.running import Functions
from execsvc_server.memory.budget import Budget
from execsvc_server.settings import Settings
from scripts.fuzzing.functions import DEFINITIONS
from scripts.fuzzing.mutation import mutate_packed, pick, words_in
from scripts.fuzzing.samples import DTYPES
from scripts.fuzzing.target import Target, require

_WORDS = [*words_in([fields for fields, _ in DEFINITIONS]), *DTYPES]
_OPS = sorted(all_ops())
_MEMORY = 2**24


class Definitions(Target):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder, cleanup)
        self._functions = Functions(Settings())

    def generate(self, random: Random) -> tuple[bytes, list[Any]]:
        fields, constants = pick(random, DEFINITIONS)
        if random.random() < 0.3:
            return msgpack.packb(fields | {"nodes": _rewired(random, fields["nodes"])}), constants
        return mutate_packed(random, msgpack.packb(fields), _WORDS), constants

    def run(self, case: tuple[bytes, list[Any]]) -> None:
        budget = Budget(_MEMORY)
        entry = self._functions.entry_of(case, {}, None, budget)
        definition = entry.definition
        again = from_item(to_item(definition))
        require(again.graph.nodes == definition.graph.nodes, "a definition travels unchanged")
        require(again.signature == definition.signature, "a signature travels unchanged")
        entry.stats()
        nests.rebuild(definition.results, iter(definition.graph.fetches))
        if sum(kind.nbytes for kind in entry.feed_types) < _MEMORY:
            with np.errstate(all="ignore"):
                self._execute(entry, budget)

    def _execute(self, entry: Entry, budget: Budget) -> None:
        graph, program = entry.definition.graph, self._functions.compiler(entry, budget).program
        if program.peak_bytes < _MEMORY:
            feeds = [np.zeros(kind.shape, kind.dtype) for kind in entry.feed_types]
            types, fetched = infer_types(graph), program.run(feeds, Errand(), budget)
            for value, made in zip(graph.fetches, fetched, strict=True):
                require(types[value] in (None, operand_of(made)), "a result has its inferred type")


def _rewired(random: Random, nodes: list[Any]) -> list[Any]:
    """Give one node another op or other inputs, which keeps the form right."""
    at = random.randrange(len(nodes))
    op, inputs, attrs, outputs = nodes[at]
    if random.random() < 0.5:
        op = pick(random, _OPS)
    else:
        inputs = [random.randrange(outputs[0] + 2) for _ in inputs]
    return [*nodes[:at], [op, inputs, attrs, outputs], *nodes[at + 1 :]]
