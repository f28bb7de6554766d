"""A traced function gives what its Python gives eagerly, or says why it cannot."""

import copy

import numpy as np
import pytest

import execsvc
from execsvc import InvalidArgumentError, TracingError
from support.functions import listed
from support.gates import new_queue
from support.waiting import in_background

X = np.array([2.0, 3.0])


@pytest.fixture(params=["eager", "traced", "inlined"])
def wrap(request, svc):
    def inlined(python):
        inner = svc.function(python)
        return svc.function(lambda *args: inner(*args))

    return {"eager": lambda python: python, "traced": svc.function, "inlined": inlined}[
        request.param
    ]


@pytest.mark.parametrize(
    "copy_of", [copy.copy, copy.deepcopy, lambda x: x.__array_namespace__().asarray(x, copy=True)]
)
def test_copy_is_a_value_of_its_own_on_a_tape(s, wrap, copy_of):
    def gradients(x):
        w, b = copy_of(x), copy_of(x)
        with s.tape() as tape:
            tape.watch([w, b])
            y = 2 * w + 5 * copy_of(b) + 100 * x
        return tape.gradient(y, [w, b])

    assert list(map(listed, wrap(gradients)(s.tensor(X)))) == [[2, 2], [5, 5]]


def test_copy_outlives_its_original_whatever_it_holds(s):
    array, item = copy.copy(copy.copy(s.tensor(X))), copy.copy(s.tensor({"a": X}))
    s.sync()
    assert listed(array) == listed(item["a"]) == [2, 3]


@pytest.mark.parametrize("orders", [("ab", "ba"), ("ba", "ab")])
def test_dicts_and_keywords_come_sorted_whichever_call_is_first(svc, s, orders):
    def join(parts, **more):
        return s.xp.concat([*parts.values(), *more.values()])

    f, values = svc.function(join), {"a": s.tensor([1]), "b": s.tensor([2])}
    for order in orders:
        given = {key: values[key] for key in order}
        nested = svc.function(lambda given=given: f(given, **given))
        assert listed(f(given, **given)) == listed(nested()) == listed(join(values, **values))


def test_read_after_an_update_counts_in_the_variables_gradient(svc, s, wrap, name):
    v, x = svc.variable(name, X), s.tensor(X)

    def python(x):
        s.assign(v, x * 3)
        first = s.read(v)
        s.assign_add(v, x)
        return first * x + s.read(v)

    with s.tape() as tape:
        tape.watch(x)
        y = wrap(python)(x)
    assert list(map(listed, tape.gradient(y, [v, x]))) == [[3, 4], [6, 9]]
    assert listed(wrap(python)(x)) == listed(y) == [20, 39]


def test_one_handle_in_two_roles_is_one_value_to_a_tape(s, wrap):
    x, y, captured = s.tensor(X), s.tensor(X), s.tensor(X)

    def python(a, b):
        with s.tape() as tape:
            tape.watch(a)
            total = a + 10 * b + 100 * captured
        return tape.gradient(total, a)

    f = wrap(python)
    for _ in range(2):
        found = [listed(f(*pair))[0] for pair in [(x, x), (x, y), (captured, y)]]
        assert found == [11, 1, 101]


def subtract_in_place(p):
    p["w"] -= 1


def set_element(p):
    p["w"][0] = 1
    return p


def replace_entry(p):
    p["w"] = p["w"] - 1


@pytest.mark.parametrize("python", [subtract_in_place, set_element, replace_entry])
def test_change_to_an_argument_is_an_error(svc, s, python):
    f = svc.function(python)
    for each in (f, svc.function(lambda p: f(p))):
        with pytest.raises(TracingError, match="argument"):
            each({"w": s.tensor(X)})


def test_dict_that_is_returned_may_be_changed(s, wrap):
    result = wrap(lambda p: replace_entry(p) or p)({"w": s.tensor(X)})
    assert listed(result["w"]) == [1, 2]


def test_variable_made_again_with_another_shape_is_traced_again(svc, s, name):
    f = svc.function(lambda v: s.read(v) * 2)
    for size in (2, 3):
        v = svc.variable(name, np.ones(size))
        assert listed(f(v)) == listed(s.read(v) * 2) == [2] * size
        v.delete()


def test_call_without_handles_keeps_its_place_on_the_stream_of_its_variables(svc, s, wrap, name):
    v, gate = svc.variable(name, np.zeros(())), new_queue(svc)
    f = wrap(lambda: s.read(v) + 0)
    assert listed(f()) == 0
    s.dequeue(gate)
    s.assign(v, 5.0)
    result = f()
    gate.enqueue(0)
    assert listed(result) == 5


def test_failed_call_without_handles_fails_no_other(svc, s):
    f = svc.function(lambda x, at: s.xp.take(x, at))
    for _ in range(20):
        bad, good = f(X, np.array([9])), f(X, np.array([1]))
        assert listed(good) == in_background(lambda: listed(f(X, np.array([1])))).result() == [3]
        with pytest.raises(InvalidArgumentError):
            bad.result()


def test_custom_gradient_of_the_wrong_shape_is_an_error(s, wrap):
    @execsvc.custom_gradient
    def double(x):
        return x * 2, lambda gradient: s.xp.sum(gradient)

    x = s.tensor(X)
    with pytest.raises(InvalidArgumentError, match=r"for a value of float64\[2\]"):
        with s.tape() as tape:
            tape.watch(x)
            y = wrap(double)(x)
        tape.gradient(y, x)


def test_tape_from_outside_is_an_error_inside_a_function(svc, s):
    tape = s.tape()
    for python in (lambda x: tape.__enter__(), tape.watch):
        with pytest.raises(TracingError, match="make the tape inside"):
            svc.function(python)(X)


def test_decorator_takes_options(svc, name):
    @svc.function(name=name, jit=False)
    def double(x):
        return x * 2

    assert (double.name, listed(double(X)), f"{double(X)[0]:.2f}") == (name, [4, 6], "4.00")


def test_sparse_gradient_takes_arithmetic_or_names_dense(s):
    table = s.tensor(X)
    with s.tape() as tape:
        tape.watch(table)
        rows = s.xp.take(table, s.tensor([1, 1]), axis=0)
    g = tape.gradient(rows, table)
    results = [g / 2, g * g, g**2, g - table, X - g, (g - g).dense()]
    assert list(map(listed, results)) == [[0, 1], [0, 4], [0, 4], [-2, -1], [2, 1], [0, 0]]
    with pytest.raises(InvalidArgumentError, match=r"dense\(\)"):
        table - 0.1 * g
