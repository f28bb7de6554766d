import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import RECORD, STRING, axis, check, plan_call, run, sample, shapes, typed

bounds = st.none() | st.integers(-4, 4)
basic_parts = (
    st.integers(-4, 3) | st.builds(slice, bounds, bounds, bounds) | st.sampled_from([None, ...])
)
index_arrays = st.sampled_from(
    [np.array(1), np.array([1], "u1"), np.array([0, -1]), np.array([[1], [0], [1]], ">i2")]
)
masks = st.sampled_from(
    [True, np.array(False), np.array([True, False]), np.array([True, True]), np.eye(2, dtype=bool)]
)
fitting_parts = st.sampled_from([0, -1, slice(None), slice(1), None, ...])


def check_getitem(x, key, **options):
    check("getitem", x, key, reference=operator.getitem, **options)


@pytest.mark.slow
@settings(max_examples=200)
@given(shapes, basic_parts | st.lists(basic_parts, max_size=4).map(tuple))
def test_basic_key_matches_numpy(shape, key):
    check_getitem(sample(shape), key)


@settings(max_examples=200)
@given(st.lists(fitting_parts | index_arrays, max_size=5).map(tuple))
def test_index_arrays_match_numpy(key):
    check_getitem(sample((2, 3, 4, 5)), key)


@settings(max_examples=200)
@given(st.lists(fitting_parts | index_arrays | masks, max_size=4).map(tuple))
def test_masks_match_numpy_within_the_predicted_bound(key):
    check_getitem(sample((2, 2, 2, 3)), key, bad_values=IndexError)


@pytest.mark.parametrize(
    "key", [np.array([0.5]), 1.5, np.ones(3, bool), "id", (0, "id"), (..., ...), slice(0.5), 2**70]
)
def test_rule_refuses_a_bad_key(key):
    with pytest.raises(InvalidArgumentError, match="getitem"):
        plan_call("getitem", sample((2, 3)), key)


@pytest.mark.parametrize("key", [[], np.int8(1), slice(np.int64(1), 10**30), slice(-(10**30), 1)])
def test_unusual_key_matches_numpy(key):
    check_getitem(sample((2, 3)), key)


@pytest.mark.parametrize("name", ["id", "point", "missing"])
def test_field_matches_numpy(name):
    check_getitem(sample((3,), RECORD), name)
    check_getitem(sample((), RECORD), name)


def test_only_a_mask_makes_the_plan_inexact():
    assert plan_call("getitem", typed((9,)), np.arange(2))[0].exact
    assert not plan_call("getitem", typed((9,)), np.ones(9, bool))[0].exact


def test_variable_strings_can_be_masked():
    check_getitem(sample((2,), STRING), np.array([True, False]))


@given(shapes.filter(lambda shape: shape and min(shape) > 1), index_arrays, st.none() | axis)
def test_take_matches_numpy(shape, indices, axis):
    check("take", sample(shape).T, indices, axis=axis)
    check("take", sample(shape), 1, axis=axis)


@pytest.mark.parametrize("name", ["take", "getitem"])
def test_index_out_of_range_fails_the_kernel(name):
    with pytest.raises(InvalidArgumentError, match=f"{name}: index 7 is out of bounds"):
        run(name, sample((3,)), np.array([7]))


@pytest.mark.parametrize(
    ("name", "dtype", "args"),
    [
        ("getitem", "f4", [0]),
        ("getitem", "f4", [slice(None, None, 2)]),
        ("getitem", "f4", [np.array(3)]),
        ("getitem", RECORD, ["id"]),
        ("take", "f4", [3]),
        ("unstack", "f4", []),
        ("real", "c8", []),
        ("imag", "c8", []),
    ],
)
def test_small_part_does_not_keep_its_source_alive(name, dtype, args):
    x = sample((10, 10), dtype)
    assert not any(np.may_share_memory(output, x) for output in run(name, x, *args))


def test_large_slice_is_a_view_until_trimming_has_made_it_small():
    x = part = sample((100,))
    for trims in range(1, 50):
        (part,) = run("getitem", part, slice(1, None))
        assert np.may_share_memory(part, x) == (trims <= 25)
