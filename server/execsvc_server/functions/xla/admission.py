"""Refuses the graphs that XLA cannot take, as far as that can be told without jax."""

import ml_dtypes
import numpy as np

from execsvc.errors import UnimplementedError
from execsvc.graph.checking import infer_types, plan_of
from execsvc.graph.graph import Graph, Types
from execsvc.items.arraytype import ArrayType

# Compiling cannot be interrupted, and its time grows faster than the graph.
MAX_NODES = 2000
MAX_EDGES = 4 * MAX_NODES
# Nor can a compiled call. These are NumPy's seconds, by estimates that lean high.
MAX_SECONDS_OF_WORK = 600

DTYPES = frozenset([*map(np.dtype, "?bhiqBHIQefdFD"), np.dtype(ml_dtypes.bfloat16)])


def check_graph(graph: Graph, max_memory: int) -> None:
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
        if isinstance(kind, ArrayType) and kind.dtype not in DTYPES:
            raise UnimplementedError(f"the dtype {kind.dtype!s:.80} is not compiled")
        # On some ops, XLA's compiler divides by such a length, which would kill the daemon.
        if isinstance(kind, ArrayType) and not kind.size:
            raise UnimplementedError(f"the empty array {kind} is not compiled")
    _check_work(graph, types, max_memory)


def _check_work(graph: Graph, types: Types, max_memory: int) -> None:
    """A fused value takes no memory, so the memory limit alone would not bound the work."""
    for kind in types.values():
        if isinstance(kind, ArrayType) and kind.nbytes > max_memory:
            raise UnimplementedError(f"its value {kind} is larger than max_memory")
    plans = (plan_of(node, types) for node in graph.nodes)
    seconds = sum(each.nanoseconds for each in plans if each) / 1e9
    if seconds > MAX_SECONDS_OF_WORK:
        raise UnimplementedError(
            f"its ops are estimated at {seconds:.0f} s, and at most {MAX_SECONDS_OF_WORK} s are "
            "compiled, since a compiled call cannot be stopped"
        )
