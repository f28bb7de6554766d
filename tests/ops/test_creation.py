import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import FIXED_WIDTH, NUMBERS, RECORD, STRING, TIMES, check, plan_call, run, sample

DTYPES = [None, *FIXED_WIDTH, STRING]
numbers = st.integers(-9, 9) | st.integers(-40, 40).map(lambda tenths: tenths / 10)
number_dtypes = st.none() | st.sampled_from(NUMBERS[1:])


@pytest.mark.parametrize(("name", "twin"), [("zeros",) * 2, ("ones",) * 2, ("empty", "zeros")])
def test_filled_array_matches_numpy(name, twin):
    for dtype in DTYPES:
        for shape in [(), 3, (2, 0), [2, 3], (-1,)]:
            check(name, shape, dtype=dtype, reference=getattr(np, twin))
        for x in [sample((2, 3), ">i2"), sample((), "U3"), sample((2,), STRING), 1.5]:
            check(f"{name}_like", x, dtype=dtype, reference=getattr(np, f"{twin}_like"))


def test_full_matches_numpy():
    for dtype, value in itertools.product([None, *NUMBERS], [True, 7, 300, -1, 2**63, 1.5, 1 + 2j]):
        check("full", (2,), value, dtype=dtype)
        check("full_like", sample((2,), "i2"), value, dtype=dtype)


@pytest.mark.parametrize("name", ["empty", "empty_like"])
def test_empty_never_shows_old_memory(name):
    padded = np.dtype([("a", "u1"), ("b", "f8")], align=True)
    model = np.zeros(8, padded)
    np.full(model.nbytes, 255, "u1")  # NumPy hands this block out next.
    (output,) = run(name, model if name == "empty_like" else 8, dtype=padded)
    assert not output.view("u1").any()


@given(numbers, st.none() | numbers, numbers, number_dtypes)
def test_arange_matches_numpy(start, stop, step, dtype):
    def reference(start, stop, step, dtype):
        return np.arange(*((0, start) if stop is None else (start, stop)), step, dtype=dtype)

    check("arange", start, stop, step, dtype=dtype, reference=reference, bad_values=OverflowError)


@pytest.mark.parametrize(
    "args", [(5,), (0, 1, np.inf), (0, 1, -np.inf), (0, np.inf), (np.nan,), (2**62, 2**62 + 3)]
)
def test_arange_at_the_extremes_matches_numpy(args):
    check("arange", *args)


@given(numbers, numbers | st.just(2j), st.integers(-1, 5), number_dtypes, st.booleans())
def test_linspace_matches_numpy(start, stop, num, dtype, endpoint):
    check("linspace", start, stop, num, dtype=dtype, endpoint=endpoint)


@given(st.integers(-1, 3), st.none() | st.integers(-1, 3), st.integers(-4, 4), number_dtypes)
def test_eye_matches_numpy(rows, columns, k, dtype):
    check("eye", rows, columns, k=k, dtype=dtype)


@pytest.mark.parametrize("target", [*NUMBERS, *TIMES, "U", "U2", "S", "S9", STRING], ids=str)
def test_astype_matches_numpy(target):
    for source in [*NUMBERS, *TIMES, "U3", "S2", STRING]:
        check("astype", sample((2, 3), source), target, bad_values=(ValueError, RuntimeError))


def test_records_are_cast_only_to_records():
    check("astype", sample((2,), RECORD), np.dtype([("id", "i8"), ("point", "f8", (2,))]))
    check("astype", sample((2,), RECORD), np.dtype("i4,i4,i4"))
    for source, target in [(RECORD, STRING), ("f4", RECORD)]:
        with pytest.raises(InvalidArgumentError, match="cannot be cast"):
            plan_call("astype", sample((2,), source), target)


def test_astype_refuses_a_unit_that_depends_on_the_data():
    with pytest.raises(InvalidArgumentError, match="astype"):
        plan_call("astype", np.array(["2020-01-01"]), "datetime64")


def test_text_that_is_no_number_fails_the_kernel():
    with pytest.raises(InvalidArgumentError, match="astype: could not convert"):
        run("astype", np.array(["one"]), "float32")
