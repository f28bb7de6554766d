"""Functions that bring their own gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import execsvc
from support.gradients import check_gradients

X = np.array([0.2, 1.7, -3.4])


@execsvc.custom_gradient
def round_through(x):
    return x.__array_namespace__().round(x), lambda g: g * 2


@execsvc.custom_gradient
def exp_and_product(pair, scale, *, shift=0):
    """Its gradient is the true one, and uses a result of the body."""
    x, y = pair["x"], pair["y"]
    exp = x.__array_namespace__().exp(x)

    def backward(of_exp, of_product):
        return {"x": of_exp * exp + of_product * y * scale, "y": of_product * x * scale}, None

    return (exp + shift, x * y * scale), backward


def both_modes(s, fn, x):
    with s.tape() as tape:
        tape.watch(x)
        y = fn(x)
    return y, tape.gradient(y, x), s.jvp(fn, [x], [1.0])[1]


def test_it_replaces_the_derivative_in_both_modes(s, either):
    y, gradient, tangent = either(lambda x: both_modes(s, lambda x: round_through(x * x), x), X)
    assert_allclose(y, np.round(X * X))
    assert_allclose(round_through(s.tensor(X)), np.round(X))
    assert_allclose([gradient.result(), tangent.result()], [4 * X] * 2)


def test_it_goes_with_a_function_to_a_client_that_lacks_its_python(daemon, svc, name):
    svc.function(lambda x: round_through(x * x) * 3, name=name).trace(X)
    with execsvc.connect(daemon.tcp) as other, other.stream() as s:
        _, gradient, tangent = both_modes(s, other.get_function(name), s.tensor(X))
        assert_allclose([gradient.result(), tangent.result()], [12 * X] * 2)


@pytest.mark.parametrize("outputs", [slice(None), 1])
@pytest.mark.parametrize("traced", [False, True])
def test_it_takes_nests_and_is_differentiated_again(svc, s, traced, outputs):
    def fn(x, y):
        return exp_and_product({"x": x, "y": y}, 3, shift=1)[outputs]

    check_gradients(s, svc.function(fn) if traced else fn, X, X + 1)


def test_a_backward_function_may_use_a_tape_of_its_own(s, either):
    @execsvc.custom_gradient
    def recomputed(x):
        def backward(g):
            with s.tape() as tape:
                tape.watch(x)
                y = x**3
            return [tape.gradient(y, x, g)]

        return x**3, backward

    _, gradient, tangent = either(lambda x: both_modes(s, recomputed, x), X)
    assert_allclose([gradient.result(), tangent.result()], [3 * X**2] * 2)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (lambda x: x, r"must return \(outputs, backward\)"),
        (lambda x: (1.0, abs), "must be handles"),
        (lambda x: (x, lambda g: (g, g)), "expected a tuple or list of 1"),
        (lambda x: (x, lambda g: g[:2]), r"backward function is float64 ?.2"),
    ],
)
def test_a_mistake_is_named(s, either, body, complaint):
    with pytest.raises(execsvc.InvalidArgumentError, match=complaint):
        either(lambda x: both_modes(s, execsvc.custom_gradient(body), x), X)
