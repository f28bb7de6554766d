"""Forward mode, alone and with tapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import execsvc

X = np.array([1.0, 2.0, 3.0])
V = np.array([0.5, -1.0, 2.0])


def test_tangents_are_nested_as_the_results_are(s, either):
    def fn(model, count, scale):
        return {"y": model["w"] * model["b"] * count * scale, "fixed": (model["b"], count)}

    def push(w, b, count):
        return s.jvp(fn, [{"w": w, "b": b}, count, 2], [{"b": None, "w": V}, V, None])

    value, tangent = either(push, X, X, np.arange(3))
    assert_allclose(value["y"], 2 * X * X * np.arange(3))
    assert_allclose(tangent["y"], 2 * V * X * np.arange(3))
    assert_allclose(tangent["fixed"][0], [0, 0, 0])
    assert tangent["fixed"][1] is None


def test_a_handle_that_is_given_twice_or_captured_has_a_tangent_for_each_role(s):
    x = s.tensor(X)
    _, tangent = s.jvp(lambda a, b: a * x + b * 10, [x, x], [V, X])
    assert_allclose(tangent, V * X + 10 * X)


def test_nested_passes_keep_their_tangents_apart(s, either):
    def slope(fn, x):
        return s.jvp(fn, [x], [1.0])[1]

    assert_allclose(either(lambda x: slope(lambda a: a * slope(lambda b: a + b, a), x), X), 1)
    assert_allclose(either(lambda x: slope(lambda a: slope(lambda b: b**3, a), x), X), 6 * X)


def test_a_hessian_vector_product_comes_out_the_same_over_a_tape_and_under_one(s, either):
    def loss(x):
        return s.run("sum", x**3)

    def gradient(fn, x):
        with s.tape() as tape:
            tape.watch(x)
            y = fn(x)
        return tape.gradient(y, x)

    over = either(lambda x: s.jvp(lambda x: gradient(loss, x), [x], [V])[1], X)
    under = either(lambda x: gradient(lambda x: s.jvp(loss, [x], [V])[1], x), X)
    assert_allclose([over.result(), under.result()], [6 * X * V] * 2)


def test_it_passes_through_functions_and_in_place_operators(svc, s, name):
    v = svc.variable(name, X)
    function = svc.function(lambda x: x * s.read(v) + s.run("stop_gradient", x))

    def fn(x):
        x *= x
        return function(x)

    x = s.tensor(X)
    assert_allclose(s.jvp(fn, [x], [V])[1], 2 * X * X * V)
    assert_allclose(x, X)


@pytest.mark.parametrize(
    ("primals", "tangents", "complaint"),
    [
        (X, V, "primals is a tuple or list"),
        ([X], [V, V], "tangents: expected a tuple or list of 1"),
        ([{"a": X}], [{"b": V}], "tangents: expected a dict"),
        ([X], [V[:2]], r"a tangent is float64 ?.2"),
        ([X], [V * 1j], "a tangent is complex128"),
    ],
)
def test_tangents_must_match_their_primals(s, primals, tangents, complaint):
    with pytest.raises(execsvc.InvalidArgumentError, match=complaint):
        s.jvp(lambda x: x, primals, tangents)
