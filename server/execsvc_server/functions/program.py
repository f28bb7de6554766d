"""A graph made ready to run on NumPy: a flat list of steps over numbered registers."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc.graph.checking import check_output_count, infer_types, plan_of
from execsvc.graph.graph import Graph, Node, Types, operand_of
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan, plan
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge

# A connection's whole turn. The estimates lean high, most of all for the smallest ops.
_CHEAP_NANOSECONDS = 1_000_000


class Caller(Protocol):
    @property
    def over(self) -> bool:
        """Turns true, on any thread, when nobody wants the result any more."""


class Program(Protocol):
    @property
    def cheap(self) -> bool:
        """Whether it may run on the loop."""

    @property
    def peak_bytes(self) -> int:
        """The most that its values take at once, without feeds and constants."""

    def run(self, feeds: Sequence[Any], caller: Caller, budget: Budget) -> list[Any]:
        """Return the fetches. The caller has charged `peak_bytes`. Feeds are never written to."""


class _Step(NamedTuple):
    call: Callable[..., Any]
    first: int
    """With `second`, the registers of a ufunc's inputs and then of its buffer, or -1."""
    second: int
    buffer: int
    output: int
    frees: tuple[int, ...]


class NumpyProgram:
    def __init__(self, graph: Graph) -> None:
        types = infer_types(graph)
        places = {value: place for place, value in enumerate(types)}
        plans = [plan_of(node, types) for node in graph.nodes]
        ends = _last_uses(graph)
        self._registers = [graph.constants.get(value) for value in types]
        self._feed_count = len(graph.feeds)
        self._fetches = [places[value] for value in graph.fetches]
        # Plain tuples, which unpack faster.
        self._steps: list[tuple[Any, ...]] = [
            tuple(_step(node, planned, places, tuple(places[value] for value in ended)))
            for node, planned, ended in zip(graph.nodes, plans, ends, strict=True)
        ]
        self.peak_bytes = _peak_bytes(graph, types, plans, ends)
        known = [each.nanoseconds for each in plans if each is not None and each.exact]
        self.cheap = len(known) == len(plans) and sum(known) <= _CHEAP_NANOSECONDS

    def run(self, feeds: Sequence[Any], caller: Caller, budget: Budget) -> list[Any]:
        values = self._registers.copy()
        values[: self._feed_count] = feeds
        try:
            for call, first, second, buffer, output, frees in self._steps:
                if caller.over:
                    raise CancelledError("the function was cancelled")
                if first < 0:
                    call(values, budget)
                elif second < 0:
                    if buffer < 0:
                        values[output] = call(values[first])
                    else:
                        values[output] = call(values[first], values[buffer])
                elif buffer < 0:
                    values[output] = call(values[first], values[second])
                else:
                    values[output] = call(values[first], values[second], values[buffer])
                for place in frees:
                    values[place] = None
        except InvalidArgumentError:
            raise
        except (ValueError, TypeError, ArithmeticError) as error:
            raise InvalidArgumentError(f"{getattr(call, '__name__', 'an op')}: {error}") from None
        return [values[place] for place in self._fetches]


def _last_uses(graph: Graph) -> list[list[int]]:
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
        if node.into is not None and _ufunc_for(planned) is not None:
            live -= sizes.pop(node.into, 0)
        for value in node.outputs:
            kind = types[value]
            sizes[value] = kind.nbytes if isinstance(kind, ArrayType) else 0
            live += sizes[value]
        peak = max(peak, live)
        live -= sum(sizes.pop(value, 0) for value in ended)
    return peak


def _ufunc_for(planned: Plan | None) -> np.ufunc | None:
    """Return the ufunc, if calling it is all there is to do. With no axes it would give a scalar."""
    if planned is None or planned.scalar_dtypes or planned.slice_size:
        return None
    return planned.op.ufunc if planned.op.ufunc and planned.outputs[0].shape else None


def _step(
    node: Node, planned: Plan | None, places: dict[int, int], frees: tuple[int, ...]
) -> _Step:
    inputs = [places[value] for value in node.inputs]
    outputs = [places[value] for value in node.outputs]
    if (ufunc := _ufunc_for(planned)) is not None:
        buffer = -1 if node.into is None else places[node.into]
        call: Any = ufunc if buffer < 0 or ufunc not in _OUT_BY_KEYWORD else _out_by_keyword(ufunc)
        return _Step(call, inputs[0], inputs[1] if inputs[1:] else -1, buffer, outputs[0], frees)
    if planned is not None and planned.exact:
        return _Step(
            functools.partial(_run_planned, planned, inputs, outputs), -1, -1, -1, -1, frees
        )
    return _Step(functools.partial(_plan_and_run, node, inputs, outputs), -1, -1, -1, -1, frees)


# NumPy deprecates a third positional argument for these two.
_OUT_BY_KEYWORD = (np.maximum, np.minimum)


def _out_by_keyword(ufunc: np.ufunc) -> Callable[[Any, Any, Any], Any]:
    return lambda first, second, buffer: ufunc(first, second, out=buffer)


def _run_planned(
    planned: Plan, inputs: list[int], outputs: list[int], values: list[Any], _budget: Budget
) -> None:
    arrays = run_kernel(np, planned, [values[place] for place in inputs])
    for place, array in zip(outputs, arrays, strict=True):
        values[place] = array


def _plan_and_run(
    node: Node, inputs: list[int], outputs: list[int], values: list[Any], budget: Budget
) -> None:
    """For shapes that depend on the data, which `peak_bytes` leaves out."""
    given = [values[place] for place in inputs]
    operands: tuple[Any, ...] = tuple(map(operand_of, given))
    planned = plan(node.op, operands, node.attrs)
    check_output_count(node, len(planned.outputs))
    room = Charge(budget, planned.nbytes, node.op)
    arrays = run_kernel(np, planned, given)
    del room
    for place, array in zip(outputs, arrays, strict=True):
        # A view of its own, since the kernel may have returned an input as it was.
        values[place] = view = array.view()
        weakref.finalize(view, id, Charge(budget, array.nbytes, node.op))
