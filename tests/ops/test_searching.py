import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import axis, check, plan_call, run, sample, shapes, typed

dtypes = st.sampled_from(["u1", "i8", "f4", ">f4"])


@given(st.integers(0, 6), shapes, dtypes, dtypes, st.sampled_from(["left", "right", "up"]))
def test_searchsorted_matches_numpy(length, shape, first, second, side):
    x1, x2 = sample((length,), first), sample(shape, second)
    check("searchsorted", np.sort(x1), x2, side=side)
    check("searchsorted", x1, x2, side=side, sorter=np.argsort(x1))


@given(shapes, shapes, dtypes, dtypes, st.booleans())
def test_isin_matches_numpy(shape, members, first, second, invert):
    check("isin", sample(shape, first), sample(members, second), invert=invert)


def test_isin_works_in_pieces_and_never_finds_nan():
    check("isin", sample((3, 200_000)), np.array([1, 4]))
    check("isin", np.array([np.nan, 1]), np.array([1, np.nan]))


def test_a_python_number_is_compared_at_the_precision_of_the_array():
    assert run("isin", np.float32([0.1]), 0.1)[0].tolist() == [True]
    assert run("isin", np.uint8([44]), 300)[0].tolist() == [False]


@pytest.mark.slow
@given(shapes, dtypes)
def test_unique_all_matches_numpy(shape, dtype):
    check("unique_all", sample(shape, dtype))


@given(shapes, shapes, axis)
def test_take_along_axis_matches_numpy(shape, index_shape, axis):
    indices = sample(index_shape, "i8") % 2
    check("take_along_axis", sample(shape), indices, axis=axis, bad_values=IndexError)


@pytest.mark.parametrize(
    ("name", "args", "attributes", "cause"),
    [
        ("searchsorted", [typed((2, 2)), 1], {}, "one dimension"),
        ("searchsorted", [typed((2,)), 1], {"sorter": typed((3,), "i8")}, "sorter must be"),
        ("isin", [typed((2,), "U3"), 1], {}, "numbers or times"),
        ("take_along_axis", [typed((2,)), typed((2,))], {}, "must be integers"),
    ],
)
def test_rule_names_what_it_refuses(name, args, attributes, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        plan_call(name, *args, **attributes)
