import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ops.harness import FIXED_WIDTH, STRING, axes, axis, check, run, sample, shapes

arrays = st.builds(sample, shapes, st.sampled_from(FIXED_WIDTH))
arrays_with_axes = arrays.filter(lambda x: x.ndim)
similar_shapes = st.lists(st.sampled_from([(2, 3), (2, 3), (1, 3), (2, 0), (3,), ()]), max_size=3)


@given(arrays, st.lists(st.sampled_from([-1, -1, 0, 1, 2, 3, 6]), max_size=3).map(tuple))
def test_reshape_matches_numpy(x, shape):
    check("reshape", x, shape)
    check("reshape", x.T, -1)


@given(arrays, st.data())
def test_reordering_axes_matches_numpy(x, data):
    order = st.permutations(range(-x.ndim, 0)) | st.lists(axis, max_size=3)
    check("permute_dims", x, tuple(data.draw(order)))
    check("matrix_transpose", x)
    check("moveaxis", x, data.draw(order | axis), data.draw(order | axis))


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["expand_dims", "squeeze", "flip"])
@given(x=arrays_with_axes, axis=axes)
def test_op_on_axes_matches_numpy(name, x, axis):
    check(name, x, axis=axis)


@pytest.mark.parametrize("dtype", [*FIXED_WIDTH, STRING], ids=str)
def test_rearranging_keeps_the_dtype_down_to_no_dimensions(dtype):
    x = sample((1,), dtype)
    for name, args in [("squeeze", [0]), ("reshape", [()]), ("unstack", []), ("getitem", [0])]:
        (output,) = run(name, x, *args)
        assert output == x[0]
        assert run("flip", output)[0] == x[0]
        check("expand_dims", output, 0)


@given(arrays, shapes)
def test_broadcast_to_matches_numpy(x, shape):
    check("broadcast_to", x, shape)


@given(st.lists(arrays, min_size=1, max_size=3))
def test_broadcast_arrays_matches_numpy(inputs):
    check("broadcast_arrays", *inputs)


@given(similar_shapes, axis)
def test_joining_matches_numpy(shapes, axis):
    inputs = [sample(shape) for shape in shapes]
    check("concat", inputs, axis=axis)
    check("concat", inputs, axis=None)
    check("stack", inputs, axis=axis)


@pytest.mark.parametrize("name", ["concat", "stack"])
def test_joining_promotes_as_numpy_does(name):
    for first, second in itertools.product([*FIXED_WIDTH, STRING], repeat=2):
        check(name, [sample((2,), first), sample((2,), second)])
    for dtypes in itertools.product(["i1", "u1", "f2", ">f4"], repeat=3):
        check(name, [sample((2,), dtype) for dtype in dtypes])
        check(name, [sample((2,), dtypes[0])])


@given(arrays, axis)
def test_unstack_matches_numpy(x, axis):
    check("unstack", x, axis=axis)


@pytest.mark.parametrize("name", ["sort", "argsort"])
@given(x=arrays_with_axes, axis=axis)
def test_sorting_matches_numpy(name, x, axis):
    check(name, x, axis=axis, stable=True)


def test_descending_sort_keeps_equal_elements_in_order():
    x = sample((3, 40))
    for along in (0, 1):
        (order,) = run("argsort", x, axis=along, descending=True)
        assert (order == np.argsort(-x, axis=along, stable=True)).all()
        assert (run("sort", x, axis=along, descending=True)[0] == -np.sort(-x, axis=along)).all()


@pytest.mark.parametrize("name", ["unique_values", "unique_counts", "unique_inverse", "nonzero"])
def test_op_whose_shape_depends_on_data_matches_numpy(name):
    for dtype, shape in itertools.product([*FIXED_WIDTH, STRING], [(), (0,), (7,), (2, 4)]):
        reference = (lambda x: np.sort(np.unique_values(x))) if name == "unique_values" else None
        check(name, sample(shape, dtype), reference=reference)
