"""Graphs built by hand, and run node by node as a stream would run them."""

import itertools
import types

import numpy as np

from execsvc.graph.graph import Graph, Node, operand_of
from execsvc.ops.plan import plan
from execsvc.ops.table import find_op
from execsvc_server.functions.program import NumpyProgram
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget


class Builder:
    """Keeps what each value comes to, in `results`."""

    def __init__(self):
        self.results = {}
        self._numbers = itertools.count()
        self._feeds, self._constants, self._nodes = {}, {}, []

    @property
    def feeds(self):
        return [self.results[value] for value in self._feeds]

    def feed(self, array):
        value = self._new(array)
        self._feeds[value] = operand_of(array)
        return value

    def constant(self, constant):
        value = self._new(constant)
        self._constants[value] = constant
        return value

    def run(self, op, *inputs, **attributes):
        given = [self.results[value] for value in inputs]
        attrs = find_op(op).pack_attrs(attributes)
        with np.errstate(all="ignore"):
            arrays = run_kernel(np, plan(op, tuple(map(operand_of, given)), attrs), given)
        outputs = tuple(map(self._new, arrays))
        self._nodes.append(Node(op, inputs, attrs, outputs))
        return outputs[0]

    def graph(self, *fetches):
        return Graph(dict(self._feeds), dict(self._constants), tuple(self._nodes), fetches)

    def _new(self, result):
        value = next(self._numbers)
        self.results[value] = result
        return value


def run_program(graph, feeds):
    with np.errstate(all="ignore"):
        return NumpyProgram(graph).run(feeds, types.SimpleNamespace(over=False), Budget(2**32))


def bits(array):
    array = np.asarray(array)
    return array.dtype, array.shape, array.tobytes()
