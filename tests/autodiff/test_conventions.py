"""Dtypes, complex numbers, kinks, sparse gradients and shapes that depend on the data."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import execsvc
from support.gradients import check_gradients

X = np.array([1.0, -2.0, 3.0, 0.5])
TABLE = np.arange(8.0).reshape(4, 2)


def gradient_of(s, fn):
    def gradient(*sources):
        with s.tape() as tape:
            tape.watch(sources)
            y = fn(*sources)
        return tape.gradient(y, sources)

    return gradient


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "complex64"])
def test_a_gradient_has_the_dtype_of_its_source_and_a_tangent_that_of_its_value(s, either, dtype):
    def fn(x, y):
        return s.run("mean", 2.0**x * y + x**2 / 4)

    narrow = np.array([1, 2], dtype)
    dx, dy = either(gradient_of(s, fn), narrow, np.float64(3))
    assert (dx.result().dtype, dy.result().dtype, dy.shape) == (narrow.dtype, np.float64, ())
    assert_allclose(dx.result().astype(complex), np.log(2) * np.array([3, 6]) + [0.25, 0.5], 0.01)
    value, tangent = s.jvp(fn, [narrow, np.float64(3)], [np.ones(2), None])
    assert tangent.result().dtype == value.dtype


def test_a_complex_gradient_points_uphill(s):
    z = np.array([3 + 4j, -1j])
    (gradient,) = gradient_of(s, lambda z: abs(z) ** 2)(s.tensor(z))
    assert_allclose(gradient, 2 * z)


@pytest.mark.parametrize(
    ("fn", "x", "expected"),
    [
        (lambda xp, x: xp.abs(x), [0j], [0]),
        (lambda xp, x: xp.maximum(x, 0), [0.0], [1]),
        (lambda xp, x: xp.minimum(0, x), [0.0], [0]),
        (lambda xp, x: xp.clip(x, 0, 1), [-1.0, 0, 1, 2], [0, 1, 1, 0]),
        (lambda xp, x: xp.min(x), [1.0, 2, 1], [0.5, 0, 0.5]),
        (lambda xp, x: xp.std(x), [1.0, 1], [0, 0]),
        (lambda xp, x: xp.hypot(x, 0), [0.0], [0]),
        (lambda xp, x: xp.linalg.vector_norm(x), [0.0, 0], [0, 0]),
        (lambda xp, x: xp.linalg.vector_norm(x, ord=3), [0.0, 0], [0, 0]),
        (lambda xp, x: 0**x + (-2) ** x, [2.0], [0]),
        (lambda xp, x: x**0, [0.0], [0]),
        (lambda xp, x: xp.logaddexp(x, 0), [-np.inf, np.inf], [0, 1]),
    ],
)
def test_slopes_at_kinks(s, fn, x, expected):
    (gradient,) = gradient_of(s, lambda x: fn(s.xp, x))(s.tensor(x))
    assert_allclose(gradient, expected)


def test_the_mean_of_more_elements_than_float16_can_count(s):
    (gradient,) = gradient_of(s, s.xp.mean)(s.tensor(np.ones(2**17, "float16")))
    assert (gradient.result() == 2.0**-17).all()


def test_takes_along_the_first_axis_give_indexed_slices(s):
    def look_up(table):
        first = s.run("take", table, np.int8([[3, -1]]), axis=0)
        return first * 2, s.run("take", table, np.uint64([0]), axis=-2)

    (slices,) = gradient_of(s, look_up)(s.tensor(TABLE))
    assert isinstance(slices, execsvc.IndexedSlices)
    assert (slices.shape, slices.dtype) == (TABLE.shape, TABLE.dtype)
    rows = zip(slices.indices.result().tolist(), slices.values.result().tolist(), strict=True)
    assert sorted(rows) == [(0, [1, 1]), (3, [2, 2]), (3, [2, 2])]
    assert_array_equal(slices.dense(), [[1, 1], [0, 0], [0, 0], [4, 4]])
    scaled = -0.5 * slices + slices * np.float64(2)
    assert isinstance(scaled, execsvc.IndexedSlices)
    assert_array_equal(scaled.dense(), slices.dense() * 1.5)
    assert_array_equal(TABLE + slices, TABLE + slices.dense())
    with pytest.raises(execsvc.InvalidArgumentError, match=r"dense\(\)"):
        np.asarray(slices)


def test_a_dense_use_or_another_axis_makes_the_gradient_dense(s):
    both = gradient_of(s, lambda table: (s.run("take", table, [1, 1], axis=0), table * 3))
    assert_array_equal(both(s.tensor(TABLE))[0].result(), [[3, 3], [5, 5], [3, 3], [3, 3]])
    columns = gradient_of(s, lambda table: s.run("take", table, [1], axis=1))
    assert_array_equal(columns(s.tensor(TABLE))[0].result(), [[0, 1]] * 4)


def test_indexed_slices_update_a_variable(svc, s, either, name):
    table = svc.variable(name, TABLE)

    def step(rows):
        with s.tape() as tape:
            looked_up = [s.run("take", s.read(table), rows, axis=0) for _ in range(2)]
        gradient = tape.gradient(looked_up, table)
        assert isinstance(gradient, execsvc.IndexedSlices)
        s.assign_add(table, -0.5 * gradient)

    either(step, np.array([2, 2]))
    assert_array_equal(s.read(table), TABLE - [[0], [0], [2], [0]])


MASKED = {
    "elementwise": lambda xp, x: xp.exp(x[x > 0]) * x[0],
    "one element broadcasts": lambda xp, x: x[x > 2] * x,
    "nothing selected": lambda xp, x: xp.sum(x[x > 9] * x[0]),
    "reductions": lambda xp, x: xp.stack([f(x[x > 0]) for f in (xp.mean, xp.max, xp.std, xp.prod)]),
    "rows": lambda xp, x: xp.reshape(xp.stack([x, x * x], axis=1)[x > 0] @ x[:2], (-1,)),
    "concat": lambda xp, x: xp.concat([x[x < 0], x, x[x > 0]]) ** 2,
    "gathers": lambda xp, x: xp.take(xp.tile(xp.sort(x[x > 0]), (2,)), [[0, -1]], axis=0) ** 2,
    "nonzero": lambda xp, x: xp.take(x, xp.nonzero(x > 0)[0]) ** 2,
}


@pytest.mark.sampled
@pytest.mark.parametrize("fn", MASKED.values(), ids=MASKED)
def test_shapes_that_depend_on_the_data_need_no_waiting(svc, s, fn):
    def both_modes(x):
        (gradient,) = gradient_of(s, lambda x: fn(s.xp, x))(x)
        return gradient, s.jvp(lambda x: fn(s.xp, x), [x], [x])[1]

    check_gradients(s, lambda x: fn(s.xp, x), X)
    # A traced function cannot wait for a shape, and so shows that no rule does.
    traced = s.run(svc.function(both_modes), X)
    for found, expected in zip(traced, both_modes(s.tensor(X)), strict=True):
        assert_allclose(found, expected.dense() if hasattr(expected, "dense") else expected)


def test_an_item_of_unknown_type_is_a_source_only_if_it_is_trainable(svc, s, name):
    queue = svc.queue(name)
    queue.enqueue({"x": X, "count": np.arange(4)})
    item = s.dequeue(queue)
    dx, of_count = gradient_of(s, lambda x, count: x * count)(item["x"], item["count"])
    assert_allclose(dx, np.arange(4))
    assert of_count is None
