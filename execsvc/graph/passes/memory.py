"""What can be known of where values lie in memory, and of when that changes a result's bits.

NumPy picks its loop, and the order in which it adds, by its inputs' strides. So two arrays of equal
elements are not always interchangeable.
"""

from typing import Any

import numpy as np

from execsvc.graph.graph import Graph, Node, Types
from execsvc.items.arraytype import ArrayType
from execsvc.ops.table import find_op

_ALLOCATING = {"matmul", "where", "sum", "prod", "mean", "max", "min", "concat", "stack"}

# On real numbers, these have one right answer whatever the loop.
_EXACT = {
    *("subtract", "divide", "negative", "positive", "abs", "square", "sqrt", "where"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isfinite"),
    *("stop_gradient", "reshape", "permute_dims", "matrix_transpose", "broadcast_to", "getitem"),
}
# So have these, unless two NaNs meet: which of them survives is up to the loop.
_COMMUTATIVE = {"add", "multiply"}


def allocates(node: Node) -> bool:
    """Whether its result is surely a new array with no gaps. Any other op may give a view."""
    return node.op in _ALLOCATING or find_op(node.op).ufunc is not None


def has_one_order(shape: tuple[int, ...]) -> bool:
    return sum(length > 1 for length in shape) <= 1


def layout_sensitive(graph: Graph, types: Types) -> set[int]:
    """Return the values whose strides may change the bits of something computed from them."""
    sensitive: set[int] = set()
    for node in reversed(graph.nodes):
        if not sensitive.isdisjoint(node.outputs) or not _ignores_layout(node, graph, types):
            sensitive.update(node.inputs)
    return sensitive


def address_sensitive(graph: Graph, types: Types) -> set[int]:
    """Return the values that must not come to share memory with an equal one.

    For the product of a matrix and a transposed view of it, NumPy calls another routine of BLAS.
    """
    if not any(node.op in ("matmul", "tensordot") for node in graph.nodes):
        return set()
    views = {value for node in graph.nodes if not allocates(node) for value in node.outputs}
    sensitive: set[int] = set()
    for node in reversed(graph.nodes):
        if node.op == "matmul":
            if _may_be_square(types[node.outputs[0]]):
                sensitive.update(views.intersection(node.inputs))
        elif node.op == "tensordot" or not (sensitive.isdisjoint(node.outputs) or allocates(node)):
            sensitive.update(node.inputs)
    return sensitive


def _may_be_square(kind: object) -> bool:
    if not isinstance(kind, ArrayType):
        return True
    return len(kind.shape) > 1 and kind.shape[-1] == kind.shape[-2]


def _ignores_layout(node: Node, graph: Graph, types: Types) -> bool:
    kinds = {_kind_of(types[value]) for value in (*node.inputs, *node.outputs)}
    if kinds <= {"b", "i", "u"} and allocates(node):
        return True
    if not kinds <= {"b", "i", "u", "f"}:
        return False
    if node.op in _COMMUTATIVE:
        return any(_is_number(graph.constants.get(value)) for value in node.inputs)
    return node.op in _EXACT


def _kind_of(operand: Any) -> str | None:
    if operand is None:
        return None
    kind: str = (operand.dtype if isinstance(operand, ArrayType) else np.dtype(operand)).kind
    return kind


def _is_number(constant: Any) -> bool:
    """Whether it is one value, and no NaN."""
    return constant is not None and getattr(constant, "size", 1) == 1 and bool(constant == constant)
