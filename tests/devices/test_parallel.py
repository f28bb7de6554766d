"""The parallel device: values, functions, gradients and failures."""

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess
from support.event_loops import on_both_loops
from support.gates import Gate
from support.waiting import eventually

DEVICES = ["cpu:1", "cpu:2"]
A, B, LONG = np.array([1.0, 5.0]), np.array([3.0, 5.0]), np.array([1.0, 2.0, 4.0])


@pytest.fixture(scope="module")
def three_cpus():
    with DaemonProcess("--cpu-devices=3", "--placement=explicit") as daemon:
        yield daemon


@pytest.fixture
def svc(three_cpus):
    with execsvc.connect(three_cpus.unix) as client:
        yield client
    three_cpus.check_log()


@pytest.fixture
def p(svc):
    with svc.parallel_device(DEVICES) as device:
        yield device


def check(p, x, expected):
    parts = p.unpack(x)
    assert [part.device for part in parts] == DEVICES
    for part, value in zip(parts, expected, strict=True):
        np.testing.assert_allclose(part.result(), value)


def test_ops_run_on_components_of_different_shapes(p):
    x = p.pack([A, LONG])
    check(p, p.run("exp", x) + p.xp.sum(x), [np.exp(A) + 6, np.exp(LONG) + 7])
    check(p, x[x > 1], [[5], [2, 4]])
    assert (x.dtype, x.ndim) == (np.float64, 1)
    with pytest.raises(execsvc.InvalidArgumentError, match="no one shape"):
        _ = x.shape


def test_handles_arrays_and_numbers_are_broadcast(svc, p):
    x = p.pack([A, B])
    x += svc.stream().tensor(A) * x + B + 1
    check(p, x, [A + A * A + B + 1, B + A * B + B + 1])
    check(p, p.broadcast(2), [2, 2])
    check(p, p.xp.ones(2), [[1, 1], [1, 1]])
    assert (p.broadcast(np.float32(1)) * 2.0).dtype == np.float32


@pytest.mark.parametrize("op", ["sum", "mean", "max", "min"])
def test_all_reduce_and_its_derivatives_match_one_device(svc, p, op):
    s, x, weights = svc.stream(), p.pack([A, B]), p.pack([B, A * 2])
    stacked = s.tensor(np.stack([A, B]))
    with p.tape(persistent=True) as tape:
        tape.watch([x, stacked])
        reduced, expected = p.all_reduce(x, op), s.run(op, stacked, axis=0)
    check(p, reduced, [expected.result()] * 2)
    check(p, tape.gradient(reduced, x, weights), tape.gradient(expected, stacked, B + A * 2))
    _, tangent = p.jvp(lambda x: p.all_reduce(x, op), [x], [weights])
    _, plain = s.jvp(lambda x: s.run(op, x, axis=0), [stacked], [np.stack([B, A * 2])])
    check(p, tangent, [plain.result()] * 2)


@pytest.mark.parametrize(
    ("op", "part"),
    [("mean", np.int8(100)), ("mean", np.float16(60000)), ("mean", np.True_), ("sum", np.True_)],
)
def test_all_reduce_of_narrow_dtypes_does_not_overflow(p, op, part):
    expected = getattr(np, op)([part, part])
    reduced = p.all_reduce(p.pack([part, part]), op)
    assert reduced.dtype == expected.dtype
    check(p, reduced, [expected] * 2)


def test_a_mean_of_half_precision_has_a_gradient(p):
    x = p.pack([A.astype(np.float16)] * 2)
    with p.tape() as tape:
        tape.watch(x)
        mean = p.all_reduce(x, "mean")
    check(p, tape.gradient(mean, x), [[1, 1]] * 2)


def test_repr_shows_each_component_with_its_device(p):
    x = p.pack([A, B])
    p.sync()
    _, first, second = repr(x).splitlines()
    assert "cpu:1" in first and "[1., 5.]" in first
    assert "cpu:2" in second and "[3., 5.]" in second


def test_a_function_is_traced_for_each_shape_and_reads_variables(svc, p, name):
    s, variable = svc.stream(), svc.variable(name, 2.0)
    function = svc.function(lambda x, *, by: {"y": x * s.read(variable) * by / x.shape[0]})
    check(p, function(p.pack([A, LONG]), by=6)["y"], [A * 6, LONG * 4])
    check(p, p.run(function, A, by=1)["y"], [A, A])


def test_a_function_takes_dicts_and_sparse_gradients(svc, p):
    double = svc.function(lambda item: item["x"] * 2)
    check(p, double(p.pack([{"x": A}, {"x": LONG}])), [A * 2, LONG * 2])
    x = p.pack([A, B])
    with p.tape() as tape:
        tape.watch(x)
        picked = p.xp.take(x, p.pack([[0], [1]]), axis=0)
    check(p, double({"x": tape.gradient(picked, x)}), [[2, 0], [0, 2]])


@pytest.mark.slow
def test_its_streams_end_with_its_last_handle(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        p = svc.parallel_device(["cpu:0", "cpu:0"])
        x = p.all_reduce(p.pack([A, B]) * 2)
        p.sync()
        del p, x
        eventually(lambda: svc.stats()["streams"] == 0)


def test_a_function_that_updates_a_variable_is_refused(svc, p, name):
    s, variable = svc.stream(), svc.variable(name, A)
    with pytest.raises(execsvc.InvalidArgumentError, match="updates the variable"):
        p.run(svc.function(lambda x: s.assign_add(variable, x)), p.pack([A, B]))
    assert s.read(variable).result().tolist() == A.tolist()


@pytest.mark.parametrize("split", [4, 3])
@pytest.mark.parametrize("traced", [False, True])
def test_a_data_parallel_step_matches_a_single_device(svc, p, name, split, traced):
    random, s = np.random.default_rng(0), svc.stream()
    rows, labels = random.normal(size=(8, 3)), random.normal(size=(8, 2))
    weights, bias = svc.variable(name, random.normal(size=(3, 2))), s.tensor(np.ones(2))

    def loss(x, y, w, b):
        return s.xp.sum((s.xp.tanh(x @ w + b) - y) ** 2) / 8

    def gradients(x, y):
        with p.tape() as tape:
            tape.watch(bias)
            value = (svc.function(loss) if traced else loss)(x, y, s.read(weights), bias)
        return tape.gradient(value, [weights, bias])

    found = gradients(p.pack(np.split(rows, [split])), p.pack(np.split(labels, [split])))
    for gradient, expected in zip(found, gradients(s.tensor(rows), s.tensor(labels)), strict=True):
        assert gradient.device == "cpu:0"
        np.testing.assert_allclose(gradient.result(), expected.result())


def test_second_derivatives_pass_through_pack_broadcast_and_unpack(svc, p):
    s = svc.stream()
    a, w = s.tensor(A).to_device("cpu:2"), s.tensor(B)
    with p.tape() as outer:
        outer.watch(w)
        with p.tape() as inner:
            inner.watch([a, w])
            parts = p.unpack(p.pack([a, a * 2]) * p.broadcast(w) ** 3)
        by_a, by_w = inner.gradient(parts, [a, w])
    assert (by_a.device, by_w.device) == ("cpu:2", "cpu:0")
    np.testing.assert_allclose(by_a.result(), 3 * B**3)
    np.testing.assert_allclose(by_w.result(), 9 * A * B**2)
    np.testing.assert_allclose(outer.gradient(by_w, w).result(), 18 * A * B)


def test_the_mean_of_uneven_components_has_a_gradient(p):
    x = p.pack([A, LONG])
    with p.tape() as tape:
        tape.watch(x)
        y = p.xp.mean(x * x)
    check(p, tape.gradient(y, x), [A, LONG * 2 / 3])


def test_a_shape_error_in_one_component_submits_nothing(svc):
    p, gate = svc.parallel_device(DEVICES, in_flight=3), Gate(svc, svc.stream())
    x = p.pack([A, LONG])
    p.pack([gate.node, A])
    with pytest.raises(execsvc.InvalidArgumentError, match="add"):
        x + A
    # Behind the gate there is room for just these two.
    y = p.run("negative", p.run("negative", x, timeout=10), timeout=10)
    gate.open(A)
    check(p, y, [A, LONG])


@pytest.mark.parametrize("syncs", ["client", "device"])
def test_a_failure_ends_the_other_component_from_its_step_on(svc, p, syncs):
    x = p.pack([LONG, A])
    gate = Gate(svc, svc.stream())
    held = p.pack([gate.node, A])
    earlier = held + 1
    same_step = p.xp.take(x, np.array([2]))
    later = x * 2
    # The first component still waits at the gate, so only the daemon can have ended these.
    for value in (same_step, later, x * 3):
        with pytest.raises(execsvc.InvalidArgumentError, match="take"):
            p.unpack(value)[0].result(timeout=10)
    gate.open(B)
    check(p, earlier, [B + 1, A + 1])
    with pytest.raises(execsvc.InvalidArgumentError, match=r"^take") as raised:
        (svc if syncs == "client" else p).sync()
    assert len(raised.value.errors) == 1
    check(p, p.all_reduce(p.pack([A, B])), [A + B] * 2)
    svc.sync()


def test_a_component_that_had_finished_works_again_after_sync(svc, p):
    gate = Gate(svc, svc.stream())
    picked = p.xp.take(p.pack([LONG, gate.node]), np.array([2]))
    assert p.unpack(picked)[0].result().tolist() == [4]
    gate.open(A)
    with pytest.raises(execsvc.InvalidArgumentError, match="take"):
        p.sync()
    check(p, p.broadcast(A) + 1, [A + 1] * 2)


def test_cancelling_is_reported_once_and_cleared(svc, p):
    gate = Gate(svc, svc.stream())
    p.pack([gate.node, A]) + 1
    p.cancel()
    with pytest.raises(execsvc.CancelledError, match=r"^the stream was cancelled"):
        p.sync()
    check(p, p.broadcast(A), [A, A])


def test_each_component_has_the_in_flight_limit(svc):
    p, gate = svc.parallel_device(DEVICES, in_flight=2), Gate(svc, svc.stream())
    x = p.pack([A, gate.node]) + 1
    with pytest.raises(execsvc.DeadlineExceededError):
        p.run("exp", x, timeout=0.05)
    gate.open(B)
    check(p, x * 2, [2 * A + 2, 2 * B + 2])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda svc, p: svc.parallel_device("cpu:0"), "list of names"),
        (lambda svc, p: svc.parallel_device(["cpu:9"]), "no device 'cpu:9'"),
        (lambda svc, p: svc.parallel_device([p.name]), "device of the daemon"),
        (lambda svc, p: p.pack([A]), "list of 2"),
        (lambda svc, p: p.pack([A, [1, 2]]), "one dtype"),
        (lambda svc, p: p.all_reduce(A, "prod"), "sum, mean"),
        (lambda svc, p: p.all_reduce(p.pack([A, LONG])), "one shape"),
        (lambda svc, p: p.broadcast(A).result(), "unpack"),
        (lambda svc, p: svc.function(p.all_reduce)(A), "traced function"),
        (lambda svc, p: p.broadcast(A) + svc.parallel_device(DEVICES).broadcast(A), "inputs on"),
    ],
)
def test_a_mistake_is_explained(svc, p, mistake, message):
    with pytest.raises(execsvc.InvalidArgumentError, match=message):
        mistake(svc, p)


@on_both_loops
async def test_the_async_face_fails_nodes_that_had_yet_to_be_sent(loop, three_cpus):
    async with execsvc.aconnect(three_cpus.unix) as svc:
        s, queue = svc.stream(), await svc.queue(f"gate-{loop}")
        async with svc.parallel_device(DEVICES, in_flight=2) as p:
            x = p.pack([s.dequeue(queue), A])
            earlier = x + 1
            picked = p.unpack(p.xp.take(x, p.pack([[0], [2]])))
            with pytest.raises(execsvc.InvalidArgumentError, match="take"):
                await picked[1].result()
            await queue.enqueue(LONG)
            assert (await p.unpack(earlier)[0].result()).tolist() == [2, 3, 5]
            with pytest.raises(execsvc.InvalidArgumentError, match=r"^take"):
                await picked[0].result()
            with pytest.raises(execsvc.InvalidArgumentError, match=r"^take"):
                await svc.sync()
            assert await p.unpack(p.all_reduce(p.xp.sum(x)))[1].result() == 13
