"""Every op gives, compiled, the dtypes, values and errors that it gives on NumPy.

Each call is tried in float32 and one other dtype, which changes from call to call. To try all,
which takes many times as long:
JIT_ALL_DTYPES=1 scripts/test --slow tests/functions/xla/test_table.py
"""

import contextlib
import itertools
import os
import types
import warnings
import zlib

import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError
from execsvc.graph.graph import Graph, Node
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.ops.table import all_ops, find_op
from execsvc_server.functions.program import NumpyProgram
from execsvc_server.functions.xla import compile_with_xla
from execsvc_server.memory.budget import Budget
from functions.xla.calls import CALLS, NEVER_COMPILED, Data
from functions.xla.values import DTYPES, are_alike, awkward, ordinary

pytest.importorskip("jax")

ALL_DTYPES = bool(os.environ.get("JIT_ALL_DTYPES"))
SAMPLE = ["floor_divide", "less", "mean", "take", "argsort", "inv"]
RESIZED = [
    *("sum", "mean", "max", "min", "argmax", "var", "any", "cumulative_sum", "vector_norm"),
    *("matmul", "vecdot", "where", "clip", "getitem", "add_at", "roll", "flip", "tile", "pad"),
    *("softmax", "log_softmax", "max_pool1d", "avg_pool2d", "tril"),
]
CALLER = types.SimpleNamespace(over=False)


class Case:
    """One node, whose values are numbered by `numbers`."""

    def __init__(self, name, args, kwargs, dtype, numbers, random):
        def fill(each):
            if isinstance(each, list):
                return list(map(fill, each))
            if type(each) is tuple:
                return tuple(map(fill, each))
            if isinstance(each, Data):
                return ordinary(each, np.dtype(each.dtype or dtype), random)
            return each

        inputs, attrs = find_op(name).bind(fill(args), {k: fill(v) for k, v in kwargs.items()})
        given = {next(numbers): each for each in inputs}
        self.feeds = {value: x for value, x in given.items() if isinstance(x, np.ndarray)}
        self.constants = {value: x for value, x in given.items() if value not in self.feeds}
        self.types = {value: ArrayType(x.dtype, x.shape) for value, x in self.feeds.items()}
        operands = tuple(self.types.get(value, type(x)) for value, x in given.items())
        self.key = (operands, attrs)
        outputs = tuple(next(numbers) for _ in plan(name, operands, attrs).outputs)
        self.node = Node(name, tuple(given), attrs, outputs)


def cases_of(name, random):
    numbers, found = itertools.count(), {}
    others = [each for each in DTYPES if each != np.float32]
    for turn, call in enumerate(CALLS[name], zlib.crc32(name.encode())):
        first = turn % len(others)
        dtypes = [np.dtype(np.float32), *others[first:], *others[:first]]
        cases = valid_cases(name, *call, dtypes, numbers, random)
        for case in itertools.islice(cases, None if ALL_DTYPES else 2):
            found.setdefault(case.key, case)
    return list(found.values())


def valid_cases(name, args, kwargs, dtypes, numbers, random):
    for dtype in dtypes:
        try:
            case = Case(name, args, kwargs, dtype, numbers, random)
        except InvalidArgumentError:
            continue  # The op does not take this dtype.
        if runs_on_numpy(case):
            yield case


def runs_on_numpy(case):
    return not isinstance(outcome(NumpyProgram(graph_of([case])), case.feeds), str)


def graph_of(cases):
    return Graph(
        {value: kind for case in cases for value, kind in case.types.items()},
        {value: each for case in cases for value, each in case.constants.items()},
        tuple(case.node for case in cases),
        tuple(value for case in cases for value in case.node.outputs),
    )


def outcome(program, feeds):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return list(map(np.asarray, program.run(list(feeds.values()), CALLER, Budget(2**30))))
    except InvalidArgumentError as error:
        return str(error)


def differences(compiled, reference, graph, feeds):
    actual, expected = outcome(compiled, feeds), outcome(reference, feeds)
    if isinstance(actual, str) or isinstance(expected, str):
        return [] if str(actual) == str(expected) else [f"{actual!s:.200} for {expected!s:.200}"]
    makers = {value: node for node in graph.nodes for value in node.outputs}
    return [
        f"{makers[value].op} of "
        f"{[feeds.get(each, graph.constants.get(each)) for each in makers[value].inputs]} "
        f"{makers[value].attrs} gave {ours!r}, not {theirs!r}"
        for value, ours, theirs in zip(graph.fetches, actual, expected, strict=True)
        if not are_alike(makers[value].op, ours, theirs)
    ]


def check_op(name):
    random = np.random.default_rng(0)
    cases = cases_of(name, random)
    assert cases
    graph = graph_of(cases)
    compiled, reference = compile_with_xla(graph, 2**30), NumpyProgram(graph)
    feeds = {value: array for case in cases for value, array in case.feeds.items()}
    found = differences(compiled, reference, graph, feeds)
    assert compiled.reruns == 0, "NumPy ran it, so nothing was compared"
    # One node at a time, since a doubt about any has NumPy run them all.
    for case, level in itertools.product(cases, (0, 1)):
        changed = {value: awkward(array, level, random) for value, array in case.feeds.items()}
        found += differences(compiled, reference, graph, feeds | changed)
    assert not found, f"{len(found)} differ:\n" + "\n".join(dict.fromkeys(found))


def test_every_op_has_calls_here_or_is_known_not_to_compile():
    assert CALLS.keys() | NEVER_COMPILED == all_ops().keys()


@pytest.mark.sampled
@pytest.mark.parametrize(
    "op",
    [name if name in SAMPLE else pytest.param(name, marks=pytest.mark.slow) for name in CALLS],
)
def test_a_compiled_op_agrees_with_numpy(op):
    check_op(op)


def resized(each, length):
    if not isinstance(each, Data) or each.form != "any":
        return each
    return each._replace(shape=tuple(length if side == 4 else side for side in each.shape))


@pytest.mark.slow
@pytest.mark.parametrize("length", [1, 20_000])
def test_unit_and_long_axes_agree_too(length):
    """XLA has other code for both, and hands large reductions to a library."""
    random, numbers, cases = np.random.default_rng(0), itertools.count(), []
    for op in RESIZED:
        for args, kwargs in CALLS[op][:2]:
            args = tuple(resized(each, length) for each in args)
            with contextlib.suppress(InvalidArgumentError):
                cases.append(Case(op, args, kwargs, np.dtype("f4"), numbers, random))
    cases = list(filter(runs_on_numpy, cases))
    graph = graph_of(cases)
    compiled, reference = compile_with_xla(graph, 2**30), NumpyProgram(graph)
    feeds = {value: array for case in cases for value, array in case.feeds.items()}
    assert not differences(compiled, reference, graph, feeds)
    for array in feeds.values():
        if array.dtype.kind == "f" and array.size:
            array.flat[array.size // 2] = np.nan
    assert not [each[:40] for each in differences(compiled, reference, graph, feeds)]
    assert compiled.reruns == 0
