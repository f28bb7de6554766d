"""Lets one value stand in for another, during one walk through a graph."""

from collections.abc import Iterable

from execsvc.graph.graph import Graph, Node


class Substitutes(dict[int, int]):
    """By the value that goes. A substitute is never replaced in its turn."""

    def in_node(self, node: Node) -> Node:
        if self.keys().isdisjoint(node.inputs):
            return node
        return node._replace(inputs=self._in(node.inputs))

    def in_graph(self, graph: Graph, nodes: Iterable[Node]) -> Graph:
        """`nodes` are those that stay, and have been through `in_node`."""
        constants = {value: each for value, each in graph.constants.items() if value not in self}
        return Graph(graph.feeds, constants, tuple(nodes), self._in(graph.fetches))

    def _in(self, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple([self.get(value, value) for value in values])
