"""Computes once what depends on constants alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from execsvc.errors import Error
from execsvc.graph.graph import Constant, Graph, Node, operand_of
from execsvc.ops.plan import Plan, plan

Evaluate: TypeAlias = Callable[[Plan, Sequence[Constant]], Sequence[np.ndarray[Any, Any]]]
"""Runs a kernel. It raises an `Error` if that fails, or if there is no memory for it."""

_SMALL_BYTES = 64 * 2**10
_SPARE_BYTES = 4 * 2**20
# By the ops' estimates. Nothing can cancel a pass, so long work is left to the run.
_MAX_NANOSECONDS = 2e9


def fold_constants(graph: Graph, evaluate: Evaluate, max_bytes: int) -> Graph:
    """The new constants never take more than `max_bytes` at once."""
    folding = _Folding(graph, evaluate, max_bytes)
    nodes = tuple(node for node in graph.nodes if not folding.fold(node))
    return graph._replace(constants=folding.constants, nodes=nodes)


class _Folding:
    def __init__(self, graph: Graph, evaluate: Evaluate, max_bytes: int) -> None:
        self.constants = dict(graph.constants)
        self._given = graph.constants
        self._evaluate = evaluate
        self._readers = Counter(value for node in graph.nodes for value in node.inputs)
        self._readers.update(graph.fetches)
        given_bytes = sum(map(_nbytes, graph.constants.values()))
        self._bytes_left = min(max_bytes, 2 * given_bytes + _SPARE_BYTES)
        self._nanoseconds_left = _MAX_NANOSECONDS

    def fold(self, node: Node) -> bool:
        if not all(map(self.constants.__contains__, node.inputs)):
            return False
        inputs = [self.constants[value] for value in node.inputs]
        operands: tuple[Any, ...] = tuple(map(operand_of, inputs))
        try:
            planned = plan(node.op, operands, node.attrs)
            if not self._is_worthwhile(planned, inputs):
                return False
            self._nanoseconds_left -= planned.nanoseconds
            results = self._evaluate(planned, inputs)
        except Error:
            return False  # A call meets the same failure, and has somebody to tell.
        self.constants.update(zip(node.outputs, results, strict=True))
        self._bytes_left -= planned.nbytes
        self._drop_unread(node)
        return True

    def _is_worthwhile(self, planned: Plan, inputs: Sequence[Constant]) -> bool:
        largest = max(_SMALL_BYTES, 2 * sum(map(_nbytes, inputs)))
        return (
            planned.exact
            and planned.nbytes <= min(largest, self._bytes_left)
            and planned.nanoseconds <= self._nanoseconds_left
        )

    def _drop_unread(self, folded: Node) -> None:
        """At once, so that a long chain holds two of its values and not all."""
        self._readers.subtract(folded.inputs)
        for value in {*folded.inputs, *folded.outputs}:
            if not self._readers[value]:
                dropped = self.constants.pop(value)
                self._bytes_left += 0 if value in self._given else _nbytes(dropped)


def _nbytes(constant: Constant) -> int:
    return constant.nbytes if isinstance(constant, np.ndarray) else 0
