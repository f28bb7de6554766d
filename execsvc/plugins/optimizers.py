"""Loads and runs a plugin's optimizer, in such a way that its failure changes nothing."""

import operator
from typing import Any

import numpy as np

from execsvc.graph.checking import checked, infer_types
from execsvc.graph.graph import Constant, Graph, Node, operand_of
from execsvc.graph.passes.names import BUILT_IN, check_names
from execsvc.plugins import OptimizerPlugin
from execsvc.plugins.guarded_op import read_only
from execsvc.plugins.loading import MISHAPS, OPTIMIZERS_GROUP, PluginError, describe, load


def load_optimizer(name: str) -> OptimizerPlugin:
    if name in BUILT_IN:
        raise PluginError("it cannot replace the built-in pass of that name, only switch it off")
    plugin = load(OPTIMIZERS_GROUP, name, OptimizerPlugin)
    if not isinstance(plugin.switches_off, tuple | list | set | frozenset):
        raise PluginError("its switches_off must be a tuple of names")
    try:
        check_names(map(str, plugin.switches_off), BUILT_IN)
    except ValueError as error:
        raise PluginError(f"in its switches_off, {error}") from None
    return plugin


def run_optimizer(plugin: OptimizerPlugin, graph: Graph) -> Graph:
    """Return a checked graph that can stand in for `graph`, or raise `PluginError`."""
    views = {value: read_only(each) for value, each in graph.constants.items()}
    lent = graph._replace(feeds=dict(graph.feeds), constants=dict(views))
    try:
        returned = plugin.optimize(lent)
    except MISHAPS as error:
        raise PluginError(f"it raised {describe(error)}") from None
    if not _is_unchanged(lent, graph, views):
        raise PluginError("it changed the graph that it was given")
    originals = {id(view): graph.constants[value] for value, view in views.items()}
    try:
        result = checked(_own_copy(returned, originals))
    except MISHAPS as error:
        raise PluginError(f"it returned an invalid graph: {describe(error)}") from None
    if list(result.feeds.items()) != list(graph.feeds.items()):
        raise PluginError("it returned a graph with other feeds")
    if _result_types(result) != _result_types(graph):
        raise PluginError("it returned a graph with other result types")
    return result._replace(feeds=graph.feeds)


def _is_unchanged(lent: Graph, graph: Graph, views: dict[int, Constant]) -> bool:
    return (
        list(lent.feeds.items()) == list(graph.feeds.items())
        and lent.constants.keys() == views.keys()
        and all(
            lent.constants[value] is view and _is_as_lent(view, graph.constants[value])
            for value, view in views.items()
        )
    )


def _is_as_lent(view: Constant, original: Constant) -> bool:
    writeable = isinstance(view, np.ndarray) and view.flags.writeable
    return not writeable and operand_of(view) == operand_of(original)


def _own_copy(graph: Any, originals: dict[int, Constant]) -> Graph:
    if not isinstance(graph, Graph):
        raise TypeError(f"a {type(graph).__name__} is no Graph")
    constants = {
        operator.index(value): originals[id(each)] if id(each) in originals else _constant(each)
        for value, each in graph.constants.items()
    }
    nodes = tuple(map(_node, graph.nodes))
    return Graph(dict(graph.feeds), constants, nodes, _values(graph.fetches))


def _constant(given: Any) -> Constant:
    if isinstance(given, np.ndarray | np.generic) and given.dtype.kind != "O":
        return np.asarray(given)
    if type(given) not in (bool, int, float, complex):
        raise TypeError(f"a constant is an array or a number, not {given!r:.40}")
    number: Constant = given
    return number


def _node(node: Node) -> Node:
    if node.into is not None:
        raise ValueError("only buffer_reuse may set a node's `into`")
    if type(node.attrs) is not bytes:
        raise TypeError(f"a node's attrs are bytes, not {node.attrs!r:.40}")
    return Node(node.op, _values(node.inputs), node.attrs, _values(node.outputs))


def _values(given: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, given))


def _result_types(graph: Graph) -> list[object]:
    types = infer_types(graph)
    return [types[value] for value in graph.fetches]
