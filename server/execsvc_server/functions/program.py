"""A graph made ready to run on NumPy: a flat list of steps over numbered registers."""

import math
import time
from collections.abc import Sequence
from typing import Any, Protocol

from execsvc.errors import CancelledError, Error
from execsvc.graph.checking import infer_types, plan_of
from execsvc.graph.graph import Graph, Node, Types
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan
from execsvc_server.functions.callers import Caller
from execsvc_server.functions.steps import as_operand, step_for, surely_in_place
from execsvc_server.kernels.run import KERNEL_ERRORS, kernel_failure
from execsvc_server.memory.budget import Budget

# A connection's whole turn.
TURN_NANOSECONDS = 1_000_000
# The estimates lean high, most of all for small ops. Up to this, the last run's time decides.
_DOUBTFUL_NANOSECONDS = 10_000_000
_NANOSECONDS_PER_REGISTER = 10


class Program(Protocol):
    @property
    def cheap(self) -> bool:
        """Whether it may run on the loop."""

    @property
    def peak_bytes(self) -> int:
        """The most that its values take at once, without feeds and constants."""

    def run(self, feeds: Sequence[Any], caller: Caller, budget: Budget) -> list[Any]:
        """Return the fetches. The caller has charged `peak_bytes`. Feeds are never written to."""

    def stats(self) -> dict[str, Any]:
        """What it has counted, for `cache_stats`."""


class NumpyProgram:
    def __init__(self, graph: Graph) -> None:
        types = infer_types(graph)
        plans = [plan_of(node, types) for node in graph.nodes]
        ends = last_uses(graph)
        assembly = _Assembly(graph, types)
        self._steps = list(map(assembly.step, graph.nodes, plans, ends))
        self._registers = assembly.registers
        self._feed_count = len(graph.feeds)
        self._fetches = [assembly.places[value] for value in graph.fetches]
        self.peak_bytes = _peak_bytes(graph, types, plans, ends)
        estimate = sum(each.nanoseconds if each and each.exact else math.inf for each in plans)
        estimate += _NANOSECONDS_PER_REGISTER * len(self._registers)
        self.cheap = estimate <= TURN_NANOSECONDS
        self.may_be_cheap = estimate <= _DOUBTFUL_NANOSECONDS
        self._timed = self.may_be_cheap and not self.cheap

    def run(self, feeds: Sequence[Any], caller: Caller, budget: Budget) -> list[Any]:
        began = time.perf_counter_ns() if self._timed else 0
        values = self._registers.copy()
        values[: self._feed_count] = feeds
        self._run_steps(values, caller, budget)
        if began:
            self.cheap = time.perf_counter_ns() - began <= TURN_NANOSECONDS
        return [values[place] for place in self._fetches]

    def stats(self) -> dict[str, Any]:
        return {}

    def _run_steps(self, values: list[Any], caller: Caller, budget: Budget) -> None:
        try:
            for call, first, second, third, output, frees, planned in self._steps:  # noqa: B007
                if caller.over:
                    raise CancelledError("the function was cancelled")
                if third >= 0:
                    values[output] = call(values[first], values[second], values[third])
                elif second >= 0:
                    values[output] = call(values[first], values[second])
                elif first >= 0:
                    values[output] = call(values[first])
                else:
                    call(values, budget)
                if frees:
                    for place in frees:
                        values[place] = None
        except Error:
            raise
        except KERNEL_ERRORS as error:
            if planned is None:  # It was planned as it ran, and has worded its kernel's errors.
                raise
            raise kernel_failure(planned, error) from None


class _Assembly:
    """Gives each value a register, node by node. The feeds have the first."""

    def __init__(self, graph: Graph, types: Types) -> None:
        self.registers: list[Any] = []
        """What they hold at the start of a run."""
        given = (*graph.feeds, *graph.constants)
        self.places = {value: self._new(graph.constants.get(value)) for value in given}
        self._constants = graph.constants
        self._types = types

    def step(self, node: Node, planned: Plan | None, ended: Sequence[int]) -> tuple[Any, ...]:
        """Return a plain tuple, which unpacks faster."""
        inputs = [self._place_of_input(value, node, planned) for value in node.inputs]
        # A result that takes the register of a dying input frees it at no cost.
        spare = [self.places[value] for value in ended if value in self.places]
        outputs = [spare.pop() if spare else self._new(None) for _ in node.outputs]
        self.places.update(zip(node.outputs, outputs, strict=True))
        frees = {*spare, *(self.places[value] for value in set(ended).intersection(node.outputs))}
        return (*step_for(node, planned, self._types, inputs, outputs), tuple(frees), planned)

    def _place_of_input(self, value: int, node: Node, planned: Plan | None) -> int:
        ready = as_operand(self._constants.get(value), planned, node, self._types)
        return self.places[value] if ready is None else self._new(ready)

    def _new(self, initial: Any) -> int:
        self.registers.append(initial)
        return len(self.registers) - 1


def last_uses(graph: Graph) -> list[list[int]]:
    """For each node, the values that nodes made and that nothing needs after it."""
    last: dict[int, int] = {}
    for position, node in enumerate(graph.nodes):
        last.update({value: position for value in node.inputs if value in last})
        last.update(dict.fromkeys(node.outputs, position))
    ends: list[list[int]] = [[] for _ in graph.nodes]
    for value in last.keys() - set(graph.fetches):
        ends[last[value]].append(value)
    return ends


def _peak_bytes(
    graph: Graph, types: Types, plans: Sequence[Plan | None], ends: Sequence[Sequence[int]]
) -> int:
    """A view counts in full, since it may keep as much alive."""
    sizes: dict[int, int] = {}
    live = peak = 0
    for node, planned, ended in zip(graph.nodes, plans, ends, strict=True):
        if node.into is not None and surely_in_place(node, planned, types):
            live -= sizes.pop(node.into, 0)
        for value in node.outputs:
            kind = types[value]
            sizes[value] = kind.nbytes if isinstance(kind, ArrayType) else 0
            live += sizes[value]
        peak = max(peak, live)
        live -= sum(sizes.pop(value, 0) for value in ended)
    return peak
