"""Drops the nodes and constants that no fetch depends on."""

from execsvc.graph.graph import Graph


def prune(graph: Graph) -> Graph:
    needed, kept = set(graph.fetches), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    constants = {value: each for value, each in graph.constants.items() if value in needed}
    return graph._replace(constants=constants, nodes=tuple(reversed(kept)))
