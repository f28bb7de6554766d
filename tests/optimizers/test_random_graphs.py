"""No pass changes a bit of any result, or anything that it was given."""

import contextlib
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.graph.checking import checked
from execsvc.graph.passes.arithmetic import simplify_arithmetic
from execsvc.graph.passes.buffers import reuse_buffers
from execsvc.graph.passes.folding import fold_constants
from execsvc.graph.passes.pruning import prune
from execsvc.graph.passes.subexpressions import merge_common_subexpressions
from execsvc.ops import elementwise
from execsvc_server.kernels.run import run_kernel
from support.graphs import Builder, bits, run_program

fold = functools.partial(
    fold_constants, evaluate=functools.partial(run_kernel, np), max_bytes=2**30
)
PASSES = [prune, fold, simplify_arithmetic, merge_common_subexpressions, reuse_buffers]

SIDE = 47  # Several vectors of any width and a remainder, and enough for every kind of reuse.
SHAPES = [(SIDE, SIDE), (SIDE, SIDE), (SIDE, SIDE), (SIDE,), (SIDE, 1), (1,), ()]
DTYPES = ["float32", "float64", "float16", "int32", "uint8", "bool", "complex64"]
SPECIALS = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1e-40]
NUMBERS = [0, 1, 0.0, -0.0, 1.0, 1, 2, 0.5, -1, True, False, np.nan, -np.nan, np.inf, 1 + 0j]
LAYOUTS = [
    lambda x: x,
    lambda x: x.T.copy().T,
    lambda x: np.flip(x) if x.ndim else x,
    lambda x: np.stack([x, x], axis=-1)[..., 0],
    lambda x: np.broadcast_to(x[:1], x.shape) if x.ndim else x,
]
UNARY = "negative negative positive conj abs exp tanh sqrt square bitwise_invert stop_gradient real"
BINARY = "add add subtract multiply multiply divide maximum pow floor_divide bitwise_or less"
OTHERS = [
    *(("sum", {"axis": axis}) for axis in (0, -1, None)),
    *(("reshape", {"shape": shape}) for shape in ((SIDE, SIDE), (-1,))),
    *(("astype", {"dtype": dtype}) for dtype in DTYPES[:2]),
    ("broadcast_to", {"shape": (SIDE, SIDE)}),
    ("matrix_transpose", {}),
    ("matrix_transpose", {}),
    ("flip", {}),
    ("unstack", {}),
    ("unique_values", {}),
]


@np.errstate(all="ignore")
def sample(random, dtype, shape, with_specials=True):
    values = random.normal(size=shape) * 3
    if np.dtype(dtype).kind in "fc" and with_specials:
        values = np.where(random.random(shape) < 0.4, random.choice(SPECIALS, shape), values)
    array = np.asarray(values).astype(dtype)
    if array.dtype.kind == "c":
        array.imag = sample(random, "float64", shape, with_specials)
    return array


def add_array(random, builder, dtype):
    def pick(among):
        return among[random.integers(len(among))]

    dtype = dtype if random.random() < 0.8 else pick(DTYPES)
    array = pick(LAYOUTS)(sample(random, dtype, pick(SHAPES), random.random() < 0.5))
    if random.random() < 0.6:
        return builder.feed(array)
    builder.constant(array.copy())
    return builder.constant(array)


def draw_call(draw, builder):
    recent = st.sampled_from(list(builder.results)[::-1])
    x = draw(st.sampled_from(list(builder.results)[:-4:-1]) | recent)
    match draw(st.sampled_from(["number", "binary", "unary", "other", "matmul", "where"])):
        case "number":
            number = draw(st.sampled_from(NUMBERS))
            form = draw(
                st.sampled_from([lambda each: each, np.array, lambda n: np.full(1, n, "F")])
            )
            pair = draw(st.permutations([x, builder.constant(form(number))]))
            return draw(st.sampled_from(BINARY.split())), pair, {}
        case "binary":
            return draw(st.sampled_from(BINARY.split())), [x, draw(recent)], {}
        case "unary":
            return draw(st.sampled_from(UNARY.split())), [x], {}
        case "matmul":
            return "matmul", [x, draw(recent)], {}
        case "where":
            return "where", [draw(recent), x, draw(recent)], {}
    op, attributes = draw(st.sampled_from(OTHERS))
    return op, [x], attributes


@st.composite
def programs(draw):
    builder, random = Builder(), np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = draw(st.sampled_from(DTYPES))
    made = [add_array(random, builder, dtype) for _ in range(3)]
    for _ in range(draw(st.integers(5, 30))):
        op, inputs, attributes = draw_call(draw, builder)
        for _ in range(draw(st.sampled_from([1, 1, 1, 2]))):
            with contextlib.suppress(InvalidArgumentError):
                made.append(builder.run(op, *inputs, **attributes))
                if op == "unique_values":  # Later shapes must not depend on the data.
                    del builder.results[made.pop()]
    return builder, builder.graph(made[-1], *draw(st.lists(st.sampled_from(made), max_size=4)))


def contents(graph, feeds):
    constants = {value: bits(each) for value, each in graph.constants.items()}
    return dict(graph.feeds), constants, graph.nodes, list(map(bits, feeds))


@pytest.mark.slow
@given(programs())
def test_each_pass_alone_and_all_together_keep_every_bit(program):
    with np.errstate(all="ignore"):
        builder, graph = program
        expected = [bits(builder.results[value]) for value in graph.fetches]
        before = contents(graph, builder.feeds)
        for passes in [[], *([each] for each in PASSES), PASSES]:
            optimized = functools.reduce(lambda graph, each: each(graph), passes, graph)
            assert checked(optimized).nodes == optimized.nodes
            for _ in range(2):
                assert list(map(bits, run_program(optimized, builder.feeds))) == expected, passes
            assert contents(graph, builder.feeds) == before, passes


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [*DTYPES, "complex128"])
def test_every_ufunc_gives_the_same_bits_in_place_and_with_a_python_number(dtype):
    random, reused = np.random.default_rng(0), 0
    for op in (each for each in elementwise.OPS if each.ufunc):
        for length in (1, 2, 67):
            builder = Builder()
            x, y = (builder.feed(sample(random, dtype, (length,))) for _ in range(2))
            others = [y, *map(builder.constant, (2, 0.5, 0.1, -1, 2**24 + 1, np.nan))]
            fetches = []
            for other in others:
                for step in (1, -1):
                    new = builder.run("concat", x)
                    with contextlib.suppress(InvalidArgumentError):
                        fetches.append(builder.run(op.name, *[new, other][: op.ufunc.nin][::step]))
            graph = reuse_buffers(builder.graph(*fetches))
            reused += sum(node.into is not None for node in graph.nodes)
            expected = [bits(builder.results[value]) for value in fetches]
            assert list(map(bits, run_program(graph, builder.feeds))) == expected, op.name
    assert reused > 100
