"""What a tape follows, and what it gives."""

import collections
import contextvars
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import execsvc
from support.commands import run_command
from support.event_loops import on_both_loops
from support.waiting import PATIENCE, in_background

X = np.array([1.0, 2.0, 3.0])


def test_a_tape_is_used_once_unless_it_is_persistent(s):
    x = s.tensor(X)
    with s.tape() as once, s.tape(persistent=True) as lasting:
        once.watch(x)
        lasting.watch(x)
        y = x * x
    for tape in (once, lasting, lasting):
        assert_allclose(tape.gradient(y, x), 2 * X)
    with pytest.raises(execsvc.FailedPreconditionError, match="persistent=True"):
        once.gradient(y, x)
    with pytest.raises(execsvc.FailedPreconditionError, match="persistent=True"), once:
        pass


def test_three_tapes_give_a_third_derivative(s, either):
    def derivative(fn):
        def slope(x):
            with s.tape() as tape:
                tape.watch(x)
                y = fn(x)
            return tape.gradient(y, x)

        return slope

    assert_allclose(either(derivative(derivative(derivative(lambda x: x**4))), X), 24 * X)


def test_a_persistent_tape_differentiates_a_gradient_taken_in_its_block(s):
    x = s.tensor(X)
    with s.tape(persistent=True) as tape:
        tape.watch(x)
        slope = tape.gradient(x**3, x)
    assert_allclose(tape.gradient(slope, x), 6 * X)


def test_only_ops_in_a_block_and_after_the_watch_count(s):
    x, tape = s.tensor(X), s.tape()
    with tape:
        early = x * 2
        tape.watch(x)
        first = x * 3
        with pytest.raises(execsvc.FailedPreconditionError, match="recording already"), tape:
            pass
    outside = x * 5
    with tape:
        total = early + first + outside + x * 7
    assert_allclose(tape.gradient(total, x), [10, 10, 10])


def test_gradients_are_nested_as_the_sources_are(s):
    Layer = collections.namedtuple("Layer", "w b")
    model = {"layer": Layer(s.tensor(2.0), s.tensor(3.0)), "others": [s.tensor(4.0)]}
    with s.tape() as tape:
        tape.watch(model)
        targets = {"p": model["layer"].w * model["layer"].b, "q": [model["layer"].w * 10]}
    found = tape.gradient(targets, model, output_gradients={"q": [0.5], "p": None})
    assert (float(found["layer"].w), float(found["layer"].b), found["others"]) == (8, 2, [None])


def test_output_gradients_weight_the_elements_and_are_checked_before_the_tape_is_used(s):
    x = s.tensor(X.astype("float32"))
    with s.tape() as tape:
        tape.watch(x)
        y = x * x
    for wrong in ([np.ones(2)], [np.ones(3, complex)], [X, X], X, ["text"]):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"output.gradient"):
            tape.gradient([y], [x], wrong)
    assert_array_equal(tape.gradient(y, x, [1, 0, -1]), np.float32([2, 0, -6]), strict=True)


def test_what_is_unconnected_or_not_trainable_has_no_gradient(s, either):
    def gradients(*sources):
        count, stopped, rounded, cast, _unused, x = sources
        with s.tape() as tape:
            tape.watch(sources)
            y = count * s.run("stop_gradient", stopped) * s.run("floor", rounded) * x
            y = y * s.run("astype", cast, "int32")
        return tape.gradient(y, sources)

    *constants, gradient = either(gradients, np.arange(3), X, X, X, X, X)
    assert constants == [None] * 5
    assert_allclose(gradient, np.arange(3) * X**3)


def test_an_op_without_a_rule_is_an_error_only_where_its_derivative_is_needed(s):
    matrix, x = s.tensor(np.diag(X)), s.tensor(X)
    with s.tape(persistent=True) as tape:
        tape.watch([matrix, x])
        y = s.run("eigvals", matrix) * x
    assert_allclose(tape.gradient(y, x), X)
    with pytest.raises(execsvc.UnimplementedError, match="eigvals has no derivative rule"):
        tape.gradient(y, matrix)
    with pytest.raises(execsvc.UnimplementedError, match="custom_gradient"):
        s.jvp(lambda matrix: s.run("eigvals", matrix), [matrix], [1.0])


def test_an_array_is_refused_as_a_source_or_a_target(s):
    x = s.tensor(X)
    with s.tape() as tape:
        for misuse in (lambda: tape.watch([X]), lambda: tape.gradient(x, X)):
            with pytest.raises(execsvc.InvalidArgumentError, match=r"stream\.tensor"):
                misuse()
        with pytest.raises(execsvc.InvalidArgumentError, match="target is a handle"):
            tape.gradient(X, x)


def test_in_place_operators_leave_what_the_tape_kept_alone(s, either):
    def gradient(x):
        with s.tape() as tape:
            tape.watch(x)
            y = x * 1
            y *= y
            y *= x
            y[0] = x[1]
        return tape.gradient(y, x)

    assert_allclose(either(gradient, X), [0, 13, 27])


def test_each_gradient_is_a_handle_of_its_own(s):
    a, b = s.tensor(X), s.tensor(X)
    with s.tape() as tape:
        tape.watch([a, b])
        y = a + b
    da, db = tape.gradient(y, [a, b])
    da += 1
    assert_allclose(db, [1, 1, 1])


def test_changing_a_numpy_input_afterwards_changes_no_gradient(s):
    x, factor = s.tensor(X), X.copy()
    with s.tape() as tape:
        tape.watch(x)
        y = factor * x
    factor[:] = 0
    assert_allclose(tape.gradient(y, x), X)


def test_a_variable_is_watched_and_its_reads_add_up(svc, s, either, name):
    v, counter = svc.variable(name, X), svc.variable(name + "-count", np.int64(2))

    def gradients(x):
        with s.tape() as tape:
            first = s.read(v)
            y = first * s.read(v) * x * s.read(counter)
        return tape.gradient(y, [v, first, counter])

    whole, of_first, of_counter = either(gradients, X)
    assert_allclose(whole, 4 * X**2)
    assert_allclose(of_first, 2 * X**2)
    assert of_counter is None


def test_gradients_pass_through_functions_and_the_variables_they_read(svc, s, name):
    v = svc.variable(name, X)
    inner = svc.function(lambda x: {"y": x * s.read(v)})
    outer = svc.function(lambda x: inner(x)["y"] ** 2, name=name).trace(X)
    for function in (outer, svc.get_function(name)):
        x = s.tensor(X + 1)
        with s.tape() as tape:
            tape.watch(x)
            y = s.run(function, x)
        dx, dv = tape.gradient(y, [x, v])
        assert_allclose(dx, 2 * (X + 1) * X**2)
        assert_allclose(dv, 2 * (X + 1) ** 2 * X)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("update", "read"), [("assign", X), ("assign_add", 2 * X)])
def test_no_gradient_passes_through_an_update(svc, s, name, traced, update, read):
    v, x = svc.variable(name, X), s.tensor(X)

    def step(x):
        getattr(s, update)(v, x)
        return s.read(v) * x

    with s.tape() as tape:
        tape.watch(x)
        y = svc.function(step)(x) if traced else step(x)
    assert_allclose(tape.gradient(y, x), read)


def test_a_tape_follows_its_values_to_other_streams(svc, s):
    x = s.tensor(X)
    with s.tape() as tape, svc.stream() as other:
        tape.watch(x)
        y = other.run("exp", x)
    assert_allclose(tape.gradient(y, x), np.exp(X))


def test_each_thread_records_on_its_own_tape(s):
    x, both = s.tensor(X), threading.Barrier(2, timeout=PATIENCE)
    made = {}

    def work(factor):
        with s.tape() as tape:
            tape.watch(x)
            both.wait()
            made[factor] = x * factor
            both.wait()
        return tape.gradient(list(made.values()), x)

    for factor, outcome in [(factor, in_background(work, factor)) for factor in (2, 5)]:
        assert_allclose(outcome.result(), [factor] * 3)


def test_a_context_that_outlives_the_block_records_no_more(s):
    x = s.tensor(X)
    with s.tape() as tape:
        tape.watch(x)
        context = contextvars.copy_context()  # As a task does that starts here.
        during = context.run(lambda: x * 2)
    assert_allclose(tape.gradient([during, context.run(lambda: x * 5)], x), [2, 2, 2])


@on_both_loops
async def test_each_task_records_on_its_own_tape(loop, daemon):
    async with execsvc.aconnect(daemon.unix) as svc, svc.stream() as s:
        x, made, found = s.tensor(X), {}, {}

        async def work(factor):
            with s.tape() as tape:
                tape.watch(x)
                await loop.sleep(0)
                made[factor] = s.run("mean", x[x > 1] * factor)
                await loop.eventually(lambda: len(made) == 2)
            found[factor] = await tape.gradient(list(made.values()), x).result()

        await loop.together(work(2), work(6))
        assert_allclose([found[2], found[6]], [[0, 1, 1], [0, 3, 3]])
        _, tangent = s.jvp(lambda x: x[x > 1] ** 2, [x], [X])
        assert_allclose(await tangent.result(), [8, 18])


@pytest.mark.slow
def test_a_client_that_takes_no_gradient_imports_no_rule():
    script = (
        "import sys, execsvc\n"
        "with execsvc.connect('local') as svc: (svc.stream().tensor(1.0) * 2).result()\n"
        "print([name for name in sys.modules if 'autodiff' in name])"
    )
    assert run_command(sys.executable, "-c", script).stdout == "[]\n"
