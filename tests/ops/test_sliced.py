"""The calls that run in slices, to share the GIL, give what one call of NumPy gives."""

import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError
from execsvc.ops.stalls import MAX_SORTED_FIELDS
from ops.harness import BFLOAT16, RECORD, STRING, assert_same, plan_call, run, sample, typed

LONG = 20_011


def run_sliced(name, *args, **kwargs):
    assert plan_call(name, *args, **kwargs)[0].slice_size
    return run(name, *args, **kwargs)


def check_sliced(name, *args, **kwargs):
    expected = getattr(np, name)(*args, **kwargs)
    expected = expected if isinstance(expected, tuple) else [expected]
    for actual, wanted in zip(run_sliced(name, *args, **kwargs), expected, strict=True):
        assert_same(actual, wanted)


def varied(shape, dtype, high=1000):
    """Return values with no period, so that a misplaced slice shows."""
    return np.random.default_rng(0).integers(0, high, shape).astype(dtype)


@pytest.mark.parametrize("shape", [(LONG,), (2, LONG), (LONG, 2), (3, 1, 101, 103)])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("f8", "U24"),
        ("i4", "U"),
        ("M8[s]", "S24"),
        ("f2", STRING),
        ("U5", "f4"),
        ("S5", "U5"),
        (STRING, "i8"),
        ("i4,f8", "U8,f4"),
    ],
)
def test_text_casts(shape, source, target):
    check_sliced("astype", varied(shape, source).T, np.dtype(target))


def test_bad_text_in_a_late_slice_fails_the_call():
    x = varied(LONG, "U5")
    x[-1] = "five"
    with pytest.raises(InvalidArgumentError, match="five"):
        run_sliced("astype", x, "f8")


def test_implicit_text_casts():
    text, numbers = varied(LONG, "U5"), varied(LONG, "f8")[::-1]
    text[::7] = ""
    check_sliced("logical_xor", text, text[::-1])
    check_sliced("less", text, varied((2, 1), STRING))
    check_sliced("where", numbers > 500, text, numbers)
    check_sliced("where", text, varied(LONG, "f4"), 1.5)
    check_sliced("concat", [text, numbers, numbers[:3], numbers[:0]])
    check_sliced("stack", [numbers, text], axis=1)


def test_wide_text():
    x = varied((3, 5, 7), "U20000")
    check_sliced("add", x, x[0])
    check_sliced("less", x, x[::-1])
    check_sliced("astype", x, "U2")
    check_sliced("ones_like", x)
    check_sliced("concat", [x.T, varied((), "f4"), x[:0], x], axis=None)
    for axis in (0, 1, -1):
        check_sliced("concat", [x, varied(x.shape, "U2")], axis=axis)
        check_sliced("stack", [x, x[::-1]], axis=axis)


def test_filling_with_strings():
    check_sliced("full", (2, LONG), 1.5, dtype=STRING)
    check_sliced("full_like", varied(LONG, STRING), True)
    check_sliced("ones", LONG, dtype=STRING)
    check_sliced("ones_like", varied(LONG, STRING))


def test_nonzero_of_records():
    check_sliced("nonzero", varied((3, LONG), RECORD, high=2))


def test_count_nonzero():
    x = varied((3, 2**21), "f4", high=2)
    assert run_sliced("count_nonzero", x)[0] == np.count_nonzero(x)


@pytest.mark.parametrize("dtype", ["i8", "?", "c16", "M8[s]", "U5", STRING])
def test_unique_values_are_sorted_rather_than_hashed(dtype):
    x = varied((2, LONG), dtype)
    if x.dtype.kind in "cM":
        x[0, :3] = "NaT" if x.dtype.kind == "M" else np.nan
    assert_same(run("unique_values", x)[0], np.sort(np.unique_values(x)))


@pytest.mark.parametrize("dtype", ["?", "i1", ">f4", "f2", BFLOAT16, "m8[s]"])
@pytest.mark.parametrize(("shape", "axis"), [((2**20 + 1,), None), ((2, 2**18, 3), -2)])
def test_running_sums(dtype, shape, axis):
    x = varied(shape, dtype, high=2)
    check_sliced("cumulative_sum", x, axis=axis)


def test_running_totals_with_a_dtype_and_an_initial_value():
    x = varied((3, 2**19), "i4") * 2 + 1
    check_sliced("cumulative_sum", x, axis=1, dtype="i2", include_initial=True)
    check_sliced("cumulative_prod", x, axis=1, include_initial=True)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "c8", "g", BFLOAT16])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((20, 170_000), (170_000, 20)),
        ((2, 1, 3, 750_000), (750_000,)),
        ((2**22 + 5,), (2**22 + 5,)),
    ],
)
def test_matmul(dtype, first, second):
    # Small integers sum exactly in any order.
    x1, x2 = (varied(first, "i1", high=3) - 1).astype(dtype), np.flip(varied(second, dtype, high=2))
    expected = np.matmul(x1, x2)
    assert_same(run_sliced("matmul", x1, x2)[0], expected)


def test_float16_matmul_survives_partial_sums_that_would_overflow():
    x = np.repeat(np.array([1, -1], "f2"), 2**20)
    check_sliced("matmul", x, np.ones_like(x))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("astype", [typed((100,)), "U24"]),
        ("astype", [typed((10**8,)), "f8"]),
        ("add", [typed((10**8,)), 1]),
        ("matmul", [typed((4096, 4096))] * 2),
        ("matmul", [typed((10**6,))] * 2),
        ("matmul", [typed((0, 10**8)), typed((10**8,))]),
        ("unique_values", [typed((10**8,))]),
    ],
)
def test_small_or_ordinary_work_is_not_sliced(name, args):
    assert not plan_call(name, *args)[0].slice_size


@pytest.mark.parametrize(
    "name", ["sort", "argsort", "unique_values", "unique_counts", "unique_inverse"]
)
def test_large_sorts_of_records_are_refused(name):
    most = MAX_SORTED_FIELDS // 3
    run(name, sample((most,), RECORD))
    with pytest.raises(InvalidArgumentError, match=f"limit for this dtype is {most}; use"):
        plan_call(name, typed((most + 1,), RECORD))
