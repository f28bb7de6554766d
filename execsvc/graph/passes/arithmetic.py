"""Removes ops that give back an input, bit for bit.

Most of algebra fails that test: `x + 0.0` turns -0.0 into 0.0, `x * 0` and `x - x` can be NaN, and
a complex infinity times 1 has a NaN in it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from execsvc.graph.checking import infer_types, plan_of
from execsvc.graph.graph import Graph, Node
from execsvc.graph.passes import memory
from execsvc.graph.passes.substitution import Substitutes
from execsvc.items.arraytype import ArrayType


class _Neutral(NamedTuple):
    for_integers: int | None
    for_floats: float | None = None
    on_either_side: bool = False


_NEUTRALS = {
    "add": _Neutral(0, -0.0, on_either_side=True),
    "subtract": _Neutral(0, 0.0),
    "multiply": _Neutral(1, 1.0, on_either_side=True),
    "divide": _Neutral(None, 1.0),
    "floor_divide": _Neutral(1),
    "pow": _Neutral(1),
    "bitwise_or": _Neutral(0, on_either_side=True),
    "bitwise_xor": _Neutral(0, on_either_side=True),
    "bitwise_left_shift": _Neutral(0),
    "bitwise_right_shift": _Neutral(0),
}
_IDLE_ON_REALS = {"positive", "conj"}
_OWN_INVERSES = {"negative", "bitwise_invert"}
_IDLE_UNLESS_THE_TYPE_CHANGES = {"stop_gradient", "astype", "reshape", "broadcast_to"}


def simplify_arithmetic(graph: Graph) -> Graph:
    return _Simplifier(graph).simplified()


class _Simplifier:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._types = infer_types(graph)
        self._makers: dict[int, Node] = {}
        self._strides_matter = memory.layout_sensitive(graph, self._types)
        self._apart = memory.address_sensitive(graph, self._types)

    def simplified(self) -> Graph:
        substitutes, kept = Substitutes(), []
        for node in map(substitutes.in_node, self._graph.nodes):
            if (same := self._same_as(node)) is None:
                kept.append(node)
                self._makers.update(dict.fromkeys(node.outputs, node))
            else:
                substitutes[node.outputs[0]] = same
        return substitutes.in_graph(self._graph, kept)

    def _same_as(self, node: Node) -> int | None:
        kind = self._types[node.outputs[0]] if len(node.outputs) == 1 else None
        if not isinstance(kind, ArrayType):
            return None
        if (viewed := self._viewed_unchanged(node)) is not None:
            return viewed if self._types[viewed] == kind else None
        if kind.dtype.kind not in "iu" and kind.dtype.char not in "efd":
            return None
        for copied in self._copied(node, kind):
            if self._types[copied] == kind and self._can_replace_its_copy(copied, node.outputs[0]):
                return copied
        return None

    def _viewed_unchanged(self, node: Node) -> int | None:
        """Return what the result is, strides and all, provided that their types are the same."""
        if node.op in _IDLE_UNLESS_THE_TYPE_CHANGES:
            planned = plan_of(node, self._types)
            return None if planned is None or planned.slice_size else node.inputs[0]
        return self._undone_by(node) if node.op == "matrix_transpose" else None

    def _copied(self, node: Node, kind: ArrayType) -> list[int]:
        """Return what the result is a copy of, provided that their types are the same."""
        if node.op in _IDLE_ON_REALS:
            return [node.inputs[0]]
        if node.op in _OWN_INVERSES:
            return [] if (undone := self._undone_by(node)) is None else [undone]
        if (neutral := _NEUTRALS.get(node.op)) is None:
            return []
        wanted = neutral.for_floats if kind.dtype.kind == "f" else neutral.for_integers
        orders = [node.inputs, node.inputs[::-1]] if neutral.on_either_side else [node.inputs]
        return [x for x, other in orders if _is_exactly(self._sole_number(other), wanted)]

    def _undone_by(self, node: Node) -> int | None:
        maker = self._makers.get(node.inputs[0])
        return maker.inputs[0] if maker is not None and maker.op == node.op else None

    def _sole_number(self, value: int) -> Any:
        """Return the number that a constant of one element holds, even if it was broadcast."""
        if (maker := self._makers.get(value)) is not None and maker.op == "broadcast_to":
            value = maker.inputs[0]
        constant = self._graph.constants.get(value)
        if not isinstance(constant, np.ndarray):
            return constant
        repeats_one = constant.size == 1 or (constant.size and not any(constant.strides))
        return constant.item(0) if repeats_one and constant.dtype.kind in "biuf" else None

    def _can_replace_its_copy(self, original: int, copy: int) -> bool:
        if original in self._apart or copy in self._apart:
            return False
        # A copy has no gaps, and keeps the order of the axes.
        maker = self._makers.get(original)
        return copy not in self._strides_matter or (maker is not None and memory.allocates(maker))


def _is_exactly(number: Any, wanted: float | None) -> bool:
    if wanted is None or type(number) not in (bool, int, float) or number != wanted:
        return False
    return math.copysign(1, number) == math.copysign(1, wanted)
