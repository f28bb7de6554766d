import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.ops import elementwise
from ops.harness import (
    FIXED_WIDTH,
    NUMBERS,
    STRING,
    TIMES,
    check,
    plan_call,
    run,
    sample,
    shapes,
    typed,
)

SCALARS = [True, 3, 0.5, 2j]
OURS = ["clip", "stop_gradient"]
UNARY = [op.name for op in elementwise.OPS if op.inputs == ("x",) and op.name not in OURS]
BINARY = [op.name for op in elementwise.OPS if op.inputs == ("x1", "x2")]
PARTNERS = ["?", "u1", "i8", "f4", NUMBERS[-1], "m8[ms]", "U3"]


def operands(dtypes):
    return st.builds(sample, shapes, st.sampled_from(dtypes)) | st.sampled_from(SCALARS)


@pytest.mark.parametrize("name", UNARY)
def test_unary_op_matches_numpy_for_every_dtype(name):
    dtypes = FIXED_WIDTH if isinstance(getattr(np, name), np.ufunc) else NUMBERS
    for dtype, shape in itertools.product(dtypes, [(), (0,), (2, 3)]):
        check(name, sample(shape, dtype))
    for scalar in SCALARS:
        check(name, scalar, reference=lambda x: getattr(np, name)(np.asarray(x)))


@pytest.mark.parametrize("name", BINARY)
def test_binary_op_promotes_as_numpy_does(name):
    for dtype in FIXED_WIDTH:
        x = sample((2, 3), dtype)
        for other in [*SCALARS, sample((3,), dtype), *(sample((), each) for each in PARTNERS)]:
            check(name, x, other)
        for scalar in SCALARS:
            check(name, scalar, x)
    for pair in itertools.product(SCALARS, repeat=2):
        check(name, *pair)


@given(shapes, shapes)
def test_shapes_broadcast_as_in_numpy(first, second):
    check("subtract", sample(first), sample(second))


@given(operands(["?", "f4"]), operands(FIXED_WIDTH), operands(FIXED_WIDTH))
def test_where_matches_numpy(condition, x1, x2):
    check("where", condition, x1, x2)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
@pytest.mark.parametrize("other", [0, -0.0, 1, np.zeros((), "f8")])
def test_a_large_where_with_one_number_keeps_every_bit_and_the_order(dtype, other):
    random = np.random.default_rng(0)
    x = random.choice([np.nan, -np.nan, np.inf, -0.0, 1e-40, -2.5], (64, 64)).astype(dtype)
    mask = random.integers(3, size=x.shape, dtype="u1").view(bool)  # True is not always 1.
    for condition, values in itertools.product([mask, mask.T, mask[0]], [x, x.T, x[0]]):
        for choices in [(values, other), (other, values)]:
            (result,), expected = run("where", condition, *choices), np.where(condition, *choices)
            assert (result.dtype, result.strides) == (expected.dtype, expected.strides)
            assert result.tobytes() == expected.tobytes()


@given(operands(NUMBERS + TIMES), *[st.none() | operands(NUMBERS + TIMES)] * 2)
def test_clip_matches_numpy_but_keeps_a_dtype_of_the_same_kind(x, low, high):
    check("clip", x, low, high, reference=standard_clip)
    check("clip", x, max=high, reference=standard_clip)


def standard_clip(x, min=None, max=None):
    own = np.asarray(x).dtype
    kinds = {"i": "iu", "u": "iu", "f": "biufV", "V": "biufV"}.get(own.kind, "")
    bounds = [
        each.astype(own) if isinstance(each, np.ndarray) and each.dtype.kind in kinds else each
        for each in (min, max)
    ]
    return np.clip(x, *bounds)


def test_expm1_follows_the_standard_at_complex_infinities():
    (result,) = run("expm1", np.array([complex(np.inf, 0), complex(-np.inf, np.nan)]))
    assert result.tolist() == [complex(np.inf, 0), -1]


def test_wide_text_is_planned_without_allocating():
    check("add", sample((2,), "U20000"), sample((2,), "U3"))
    check("less", sample((2,), "S70000"), sample((2,), "S3"))
    tracemalloc.start()
    try:
        with pytest.raises(InvalidArgumentError, match="not defined"):
            plan_call("greater", typed((3,), "U100000000"), 1)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_ints_beyond_the_dtype_compare_and_clip():
    x = sample((4,), "u1")
    check("less", x, 300)
    check("equal", x, -1)
    check("clip", x, -1, 300)


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("add", (sample((2,), "u1"), 300), "300 out of bounds for uint8"),
        ("where", (True, sample((2,), "u1"), 300), "300 out of bounds for uint8"),
        ("negative", (2**63,), "too large"),
        ("pow", (sample((2,), "i4"), -1), "negative integer powers"),
    ],
)
def test_bad_value_fails_the_kernel_with_its_cause(name, args, cause):
    with pytest.raises(InvalidArgumentError, match=f"{name}: .*{cause}"):
        run(name, *args)


def test_variable_strings_compare_but_never_grow():
    words = sample((3,), STRING)
    check("equal", words, words)
    for name, other in [("multiply", 10**12), ("add", words)]:
        with pytest.raises(InvalidArgumentError, match="fixed width"):
            run(name, words, other)
