import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import RECORD, check, plan_call, run, sample, shapes, typed

parts = st.sampled_from(
    [0, -1, 4, slice(None), slice(1), None, ..., np.array([1, 1]), np.array([[0], [1]])]
)
keys = st.lists(parts, max_size=3).map(tuple)
values = st.just(7) | shapes.map(sample)


def assign(x, key, value):
    result = x.copy()
    result[key] = np.reshape(value, without_leading_ones(np.shape(value)))
    return result


def accumulate(x, key, value):
    places = np.arange(x.size).reshape(x.shape)[key]
    addends = assign(np.zeros(np.shape(places), x.dtype), ..., value)
    result = x.flatten()
    np.add.at(result, np.ravel(places), addends.ravel())
    return result.reshape(x.shape)


def without_leading_ones(shape):
    return without_leading_ones(shape[1:]) if shape[:1] == (1,) else shape


@pytest.mark.slow
@settings(max_examples=200)
@given(keys, values)
def test_updates_match_numpy_and_spare_their_input(key, value):
    x = sample((2, 3, 2))
    if np.size(value):
        check("setitem", x, key, value, reference=assign)
        check("add_at", x, key, value, reference=accumulate)


def test_a_mask_takes_one_value_or_one_for_each_place():
    x, mask = sample((3,)), np.array([True, False, True])
    check("setitem", x, mask, 9, reference=assign)
    check("add_at", x, mask, sample((2,)), reference=accumulate)
    with pytest.raises(InvalidArgumentError, match="setitem"):
        run("setitem", x, mask, sample((3,)))


def test_a_field_can_be_set():
    check("setitem", sample((2,), RECORD), "id", 5, reference=assign)


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("setitem", [typed((2,)), 0, 1j], "imaginary"),
        ("setitem", [typed((2,)), 0], "needs an array, a key and a value"),
        ("setitem", [typed((10**6,), "U9"), ..., typed((10**6,))], "use `astype` first"),
        ("add_at", [typed((2,), "i4"), 0, 0.5], "without a cast"),
    ],
)
def test_rule_names_what_it_refuses(name, args, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        plan_call(name, *args)
