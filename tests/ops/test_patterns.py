import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from ops.harness import NUMBERS, RECORD, TIMES, axis, check, plan_call, run, sample, shapes, typed

dtypes = st.sampled_from(NUMBERS)
matrices = st.lists(st.integers(0, 3), min_size=2, max_size=3).map(tuple)
solid_shapes = shapes.filter(len)


@given(st.sampled_from(["tril", "triu"]), matrices, dtypes, st.integers(-5, 5))
def test_triangles_match_numpy(name, shape, dtype, k):
    check(name, sample(shape, dtype), k=k)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=3), st.sampled_from(["xy", "ij", "z"]))
def test_meshgrid_matches_numpy(lengths, indexing):
    check("meshgrid", *(sample((length,)) for length in lengths), indexing=indexing)


@given(shapes, shapes, st.sampled_from(["f4", "U3", "M8[s]"]))
def test_tile_matches_numpy(shape, repetitions, dtype):
    check("tile", sample(shape, dtype), repetitions)


@given(solid_shapes, st.integers(-7, 7), st.none() | axis | st.tuples(axis, axis))
def test_roll_matches_numpy(shape, shift, axis):
    check("roll", sample(shape), shift, axis=axis)
    if isinstance(axis, tuple):
        check("roll", sample(shape), (shift, 1), axis=axis)


counts = st.integers(-1, 3)


@given(solid_shapes, counts | st.lists(counts, min_size=1, max_size=3), st.none() | axis)
def test_repeat_matches_numpy(shape, repeats, axis):
    if np.min(repeats) < 0:
        with pytest.raises(InvalidArgumentError, match="repeat"):
            run("repeat", sample(shape), repeats if np.isscalar(repeats) else np.array(repeats))
    else:
        repeats = repeats if np.isscalar(repeats) else np.array(repeats)
        check("repeat", sample(shape), repeats, axis=axis)


def test_repeat_works_in_pieces_and_checks_a_given_total():
    check("repeat", sample((3,)), np.array([300_000, 0, 300_001]))
    with pytest.raises(InvalidArgumentError, match="add up to 2"):
        run("repeat", sample((2,)), np.array([1, 10**15]), total=2)


ends = st.none() | shapes.map(sample)


@given(shapes, st.sampled_from(NUMBERS + TIMES), axis, st.integers(1, 5))
def test_diff_matches_numpy(shape, dtype, axis, n):
    check("diff", sample(shape, dtype), axis=axis, n=n)


@given(solid_shapes, axis, st.integers(1, 5), ends, ends)
def test_diff_joins_its_ends_as_numpy_does(shape, axis, n, prepend, append):
    given = {"prepend": prepend, "append": append}
    given = {name: end for name, end in given.items() if end is not None}
    check("diff", sample(shape, "i4"), axis=axis, n=n, **given)


@pytest.mark.parametrize(
    ("name", "shape", "attributes"),
    [
        ("tril", (0, 10**7, 10**7), {}),
        ("tile", (2, 2), {"repetitions": (10**15, 0)}),
        ("diff", (3,), {"n": 10**18}),
    ],
)
def test_an_empty_result_takes_no_memory_or_time(name, shape, attributes):
    assert run(name, np.zeros(shape), **attributes)[0].size == 0


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("tril", [typed((3,))], "two dimensions"),
        ("meshgrid", [sample((2, 2))], "one dimension"),
        ("roll", [typed((2,), RECORD), 1], "records"),
        ("roll", [typed((2,)), (1, 2)], "one for each axis"),
        ("repeat", [typed((2,)), np.ones(2)], "must be integers"),
        ("repeat", [typed((2,))], "needs an array and its repeats"),
    ],
)
def test_rule_names_what_it_refuses(name, args, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        plan_call(name, *args)
