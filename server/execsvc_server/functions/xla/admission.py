"""Refuses the graphs that XLA cannot take, as far as that can be told without jax."""

import ml_dtypes
import numpy as np

from execsvc.errors import UnimplementedError
from execsvc.graph.checking import infer_types
from execsvc.graph.graph import Graph
from execsvc.items.arraytype import ArrayType

# Compiling cannot be interrupted, and its time grows faster than the graph.
MAX_NODES = 2000
MAX_EDGES = 4 * MAX_NODES

_DTYPES = frozenset([*map(np.dtype, "?bhiqBHIQefdFD"), np.dtype(ml_dtypes.bfloat16)])


def check_graph(graph: Graph) -> None:
    if len(graph.nodes) > MAX_NODES:
        raise UnimplementedError(
            f"it has {len(graph.nodes)} nodes, and at most {MAX_NODES} are compiled"
        )
    edges = len(graph.fetches) + sum(len(node.inputs) + len(node.outputs) for node in graph.nodes)
    if edges > MAX_EDGES:
        raise UnimplementedError(
            f"its nodes have {edges} inputs and outputs, and at most {MAX_EDGES} are compiled"
        )
    types = infer_types(graph)
    for node in graph.nodes:
        if any(types[value] is None for value in node.outputs):
            raise UnimplementedError(f"the shape that {node.op} gives depends on the data")
    for kind in types.values():
        if isinstance(kind, ArrayType) and kind.dtype not in _DTYPES:
            raise UnimplementedError(f"the dtype {kind.dtype!s:.80} is not compiled")
        # On some ops, XLA's compiler divides by such a length, which would kill the daemon.
        if isinstance(kind, ArrayType) and not kind.size:
            raise UnimplementedError(f"the empty array {kind} is not compiled")
