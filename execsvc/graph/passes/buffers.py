"""Lets an elementwise op write its result over an input that nothing will read again."""

from execsvc.graph.checking import infer_types
from execsvc.graph.graph import Graph, Node
from execsvc.graph.passes.memory import allocates
from execsvc.items.arraytype import ArrayType
from execsvc.ops.table import find_op


def reuse_buffers(graph: Graph) -> Graph:
    """This must be the last pass: `into` holds only for these nodes in this order."""
    types = infer_types(graph)
    owned = {value for node in graph.nodes if allocates(node) for value in node.outputs}
    read_until, viewed_until = _lifetimes(graph)

    def with_buffer(position: int, node: Node) -> Node:
        kind = types[node.outputs[0]] if find_op(node.op).ufunc is not None else None
        # NumPy takes one element written in place for a reduction, which has another loop.
        if isinstance(kind, ArrayType) and kind.size > 1 and kind.dtype.kind in "biufc":
            for value in node.inputs:
                is_last = read_until[value] == position > viewed_until.get(value, -1)
                if is_last and value in owned and types[value] == kind:
                    return Node(node.op, node.inputs, node.attrs, node.outputs, value)
        return node

    return graph._replace(nodes=tuple(with_buffer(*each) for each in enumerate(graph.nodes)))


def _lifetimes(graph: Graph) -> tuple[dict[int, int], dict[int, int]]:
    """Return the last position at which each value is read: itself, and through any view."""
    read_until = dict.fromkeys(graph.fetches, len(graph.nodes))
    viewed_until: dict[int, int] = {}
    for position in reversed(range(len(graph.nodes))):
        node = graph.nodes[position]
        for value in node.inputs:
            read_until.setdefault(value, position)
        if not allocates(node):
            ends = (each.get(v, -1) for each in (read_until, viewed_until) for v in node.outputs)
            end = max(ends, default=-1)
            for value in node.inputs:
                viewed_until[value] = max(end, viewed_until.get(value, -1))
    return read_until, viewed_until
