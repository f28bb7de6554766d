"""What a tape keeps in the daemon, and what its backward pass leaves out."""

import gc

import pytest

import execsvc
from support.daemons import DaemonProcess
from support.waiting import eventually

TENSOR_BYTES = 2**20


@pytest.fixture(scope="module")
def daemon():
    """One whose statistics count only these tests."""
    with DaemonProcess() as process:
        yield process


@pytest.fixture
def x(s):
    """With the collector off, since freeing must not wait for it."""
    gc.collect()
    gc.disable()
    yield s.run("full", TENSOR_BYTES // 8, 0.5)
    gc.enable()


@pytest.fixture
def expect_tensors(svc, s):
    def held():
        s.sync()
        return round(svc.stats()["memory"]["used"] / TENSOR_BYTES)

    return lambda count: eventually(lambda: held() == count, describe=held)


def test_a_tape_keeps_only_what_its_rules_name(s, x, expect_tensors):
    with s.tape() as tape:
        tape.watch(x)
        y = x
        for _ in range(8):
            y = s.run("tanh", -(y * 2 + x))  # Only tanh needs anything: its output.
        y = s.run("sum", y)
    expect_tensors(1 + 8)
    del tape
    expect_tensors(1)


def test_each_activation_is_freed_after_its_last_use(s, x, expect_tensors):
    probed = []

    @execsvc.custom_gradient
    def probe(y, layers):
        def backward(g):
            expect_tensors(1 + layers + 1)  # x, the layers still to come, and g.
            probed.append(layers)
            return g, None

        return y + 0, backward

    with s.tape() as tape:
        tape.watch(x)
        y = x
        for layers in range(6):
            y = s.run("tanh", probe(y, layers))
        y = s.run("sum", y)
    gradient = tape.gradient(y, x)
    assert probed == [5, 4, 3, 2, 1, 0]
    expect_tensors(2)
    assert gradient.shape == x.shape


def test_a_persistent_tape_keeps_its_activations_until_it_goes(s, x, expect_tensors):
    with s.tape(persistent=True) as tape:
        tape.watch(x)
        y = s.run("sum", s.run("exp", s.run("exp", x)))
    tape.gradient(y, x)
    expect_tensors(3)
    del tape
    expect_tensors(1)


def test_a_tangent_goes_with_its_value(s, x, expect_tensors):
    def fn(y):
        for _ in range(8):
            y = s.run("tanh", y)
        expect_tensors(5)  # x, the argument and y, and the tangents of the last two.
        return y

    s.jvp(fn, [x], [1.0])


def test_the_backward_pass_sends_nothing_for_what_no_source_needs(svc, s):
    def messages(sources, depth):
        inputs = {"a": s.tensor(1.0), "b": s.tensor(2.0)}
        with s.tape(persistent=True) as tape:
            tape.watch(inputs)
            deep, unused = inputs["b"], inputs["a"]
            for _ in range(depth):
                deep, unused = s.run("sin", deep), s.run("sin", unused)
            y = inputs["a"] * deep
        s.sync()
        before = svc.stats()["messages"]
        tape.gradient(y, [inputs[each] for each in sources])
        s.sync()
        return svc.stats()["messages"] - before

    assert messages("a", depth=200) < 20
    assert messages("ab", depth=200) > 400
