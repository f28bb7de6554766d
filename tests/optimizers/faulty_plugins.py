"""Plugins with one mistake each. The tests give them entry points."""

import sys

import numpy as np

from execsvc.plugins import Node, Op, OpPlugin, OptimizerPlugin, Prediction


def optimizer(optimize, version=1, switches_off=("pruning",)):
    return OptimizerPlugin(interface_version=version, optimize=optimize, switches_off=switches_off)


def op(name, kernel, rule=lambda x: Prediction((x,)), version=1):
    return OpPlugin(interface_version=version, op=Op(name, ["x"], rule), kernel=kernel)


def clear_constants(graph):
    graph.constants.clear()
    return graph


def write_to_constants(graph):
    for constant in graph.constants.values():
        constant *= 0
    return graph


def with_last_node(**fields):
    return lambda graph: graph._replace(
        nodes=(*graph.nodes[:-1], graph.nodes[-1]._replace(**fields))
    )


def add_large_constant(graph):
    return graph._replace(constants={**graph.constants, 99: np.zeros(2**24)})


harmless = optimizer(lambda graph: graph)
too_new = optimizer(lambda graph: graph, version=2)
misspells = optimizer(lambda graph: graph, switches_off=("prunning",))
raises = optimizer(lambda graph: 1 / 0)
exits = optimizer(lambda graph: sys.exit(3))
clears = optimizer(clear_constants)
writes = optimizer(write_to_constants)
forgets = optimizer(lambda graph: None)
loops = optimizer(lambda g: g._replace(nodes=(*g.nodes, Node("abs", (99,), b"", (99,)))))
overwrites = optimizer(with_last_node(into=0))
retypes = optimizer(with_last_node(op="less"))
refeeds = optimizer(lambda g: g._replace(feeds={**g.feeds, 99: g.feeds[0]}))
hoards = optimizer(add_large_constant)

add = op("add", lambda xp, x: x)
old_op = op("old_op", lambda xp, x: x, version=0)
lies = op("lies", lambda xp, x: x[:1])
scribbles = op("scribbles", lambda xp, x: xp.negative(x, out=x))
crashes = op("crashes", lambda xp, x: {}["key"])
bad_rule = op("bad_rule", lambda xp, x: x, rule=lambda x: None)
shrinks = op("shrinks", lambda xp, x: x, rule=lambda x: Prediction((x._replace(shape=(-1,)),)))
bad_work = op("bad_work", lambda xp, x: x, rule=lambda x: Prediction((x,), work="much"))
halve = op("halve", lambda xp, x: x / 2)
