"""Leaves to NumPy the ops whose exact values are its own, such as a seed's random numbers."""

from execsvc.graph.checking import infer_types
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType
from execsvc.ops.table import family

NUMPY_FIRST = frozenset(
    ["arange", "linspace", "fftfreq", "rfftfreq", *(op.name for op in family("random"))]
)


def split_prelude(graph: Graph) -> tuple[Graph | None, Graph]:
    """Return those ops with all that they need, and the rest, whose last feeds they give."""
    early: list[Node] = []
    late: list[Node] = []
    needed: set[int] = set()
    for node in reversed(graph.nodes):
        if node.op in NUMPY_FIRST or needed.intersection(node.outputs):
            needed.update(node.inputs)
            early.append(node)
        else:
            late.append(node)
    if not early:
        return None, graph
    used = {*graph.fetches, *(value for node in late for value in node.inputs)}
    types = infer_types(graph)
    handed = {
        value: kind
        for node in early
        for value in node.outputs
        if value in used and isinstance(kind := types[value], ArrayType)
    }
    return (
        graph._replace(nodes=tuple(reversed(early)), fetches=tuple(handed)),
        graph._replace(feeds={**graph.feeds, **handed}, nodes=tuple(reversed(late))),
    )
