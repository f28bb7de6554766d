"""Compiled functions in a real daemon."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import execsvc
from execsvc_server.functions.xla.admission import MAX_NODES
from support.commands import importing_from
from support.daemons import DaemonProcess
from support.functions import calls_of
from support.waiting import eventually

pytest.importorskip("jax")

X = np.arange(1, 7, dtype=np.float32)
MODEL = """
import os

import execsvc

class Model:
    inputs = outputs = {"x": execsvc.Spec("float32", (None,))}

    def __init__(self, config):
        assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ

    def __call__(self, inputs):
        return inputs
"""


@pytest.fixture(scope="module")
def daemon():
    """One of its own, so that the daemon of the other tests stays free of jax."""
    with DaemonProcess("--max-memory", "512MiB") as process:
        yield process


@pytest.fixture
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client


@pytest.fixture
def jit(svc, name):
    return lambda python: svc.function(python, name=name, jit=True)


def facts_of(svc, function):
    (facts,) = svc.cache_stats()["functions"][function.name]
    return facts


def namespace(x):
    return x.__array_namespace__()


def long_chain(length):
    def chain(x):
        for _ in range(length):
            x = namespace(x).sin(x)
        return x

    return chain


@pytest.mark.slow
def test_a_function_is_compiled_once_for_each_signature(svc, jit):
    function = jit(lambda x: x * 2 + 1)
    for x in (X, X + 1, X[:3], X):
        np.testing.assert_array_equal(function(x).result(), x * 2 + 1, strict=True)
    entries = svc.cache_stats()["functions"][function.name]
    assert sorted((each["calls"], each["compilations"]) for each in entries) == [(1, 1), (3, 1)]
    assert {each["device"] for each in entries} == {"jax:cpu:0"}


def test_every_node_keeps_the_dtype_and_the_rounding_that_numpy_gives_it(svc, jit):
    def mixed(whole, double, half, brain, small, flags):
        return (
            whole + 1,
            (double + 1e-12) - double,
            (half + 2048) - 2048,
            (brain + brain * brain) - brain * brain,
            (small + 100) / 2,
            small * half,
            flags + flags,
            whole // (whole - whole),
            namespace(small).mean(small),
        )

    arguments = (
        np.array([2**62, -5]),
        np.ones(2),
        np.array([0.5, 3], np.float16),
        np.array([1000, 3], ml_dtypes.bfloat16),
        np.array([100, 3], np.int8),
        np.array([True, False]),
    )
    function = jit(mixed)
    with np.errstate(all="ignore"):
        for actual, expected in zip(function(*arguments), mixed(*arguments), strict=True):
            assert actual.result().dtype == expected.dtype
            assert actual.result().tolist() == expected.tolist()
    assert facts_of(svc, function)["jit"]


def test_arithmetic_is_not_rewritten_into_something_that_only_looks_the_same(svc, jit):
    def fragile(x):
        xp = namespace(x)
        return xp.floor(x / 49.0), (x + 1e20) - 1e20, xp.log(xp.exp(x * 100))

    x, function = 49.0 * np.arange(1, 40), jit(fragile)
    with np.errstate(all="ignore"):
        for actual, expected in zip(function(x), fragile(x), strict=True):
            np.testing.assert_array_equal(actual.result(), expected)
    assert facts_of(svc, function)["jit"]


@pytest.mark.parametrize(
    ("python", "good", "bad", "complaint"),
    [
        (lambda i: namespace(i).take(i, i), [1, -2], [0, 2], "index 2 is out of bounds"),
        (lambda i: i**i, [1, 2], [1, -2], "negative integer powers"),
        (lambda m: namespace(m).linalg.inv(m), np.eye(2), np.ones((2, 2)), "singular"),
    ],
)
def test_a_value_that_numpy_refuses_is_refused_still(svc, jit, python, good, bad, complaint):
    function, good = jit(python), np.array(good)
    with pytest.raises(execsvc.InvalidArgumentError, match=complaint):
        function(np.array(bad)).result()
    np.testing.assert_array_equal(function(good).result(), python(good))
    assert facts_of(svc, function)["reruns"] == 1


def test_a_seed_gives_the_same_numbers_compiled_or_not(svc, jit):
    def noisy(x, seed):
        return x + namespace(x).random_normal(seed + 1, x.shape)

    function = jit(noisy)
    for seed in map(np.int64, (1, 2)):
        expected = svc.function(noisy)(X, seed).result()
        np.testing.assert_array_equal(function(X, seed).result(), expected, strict=True)
    assert facts_of(svc, function)["jit"]


@pytest.mark.parametrize(
    ("python", "x", "reason"),
    [
        (lambda x: x[x > 2] * 2, X, "depends on the data"),
        (lambda x: x @ x.T, np.ones((3, 0)), "empty array"),
        (lambda x: x == x, np.array(["a", "b"]), "dtype <U1"),
        (lambda x: x + 1, X.astype(">f4"), "dtype >f4"),
        (lambda x: x < 1000, X.astype("i1"), "less is not compiled"),
        (lambda x: abs(namespace(x).linalg.eigvals(x)), np.eye(2), "eigvals has no lowering"),
        (long_chain(MAX_NODES + 1), X, f"at most {MAX_NODES}"),
    ],
)
def test_numpy_runs_what_xla_cannot_and_the_reason_is_given(svc, jit, python, x, reason):
    function = jit(python)
    np.testing.assert_array_equal(function(x).result(), python(x))
    assert reason in facts_of(svc, function)["jit_refusal"]


def test_large_constants_strided_arguments_and_variables_all_reach_the_program(svc, jit, name):
    table = np.arange(200_000.0).reshape(-1, 2)
    total, stream = svc.variable(name, np.zeros(2)), svc.stream()

    def accumulate(x):
        stream.assign_add(total, namespace(x).sum(x * table, axis=0))
        return x

    function, x = jit(accumulate), stream.tensor(table)[::-1]
    for _ in range(2):
        np.testing.assert_array_equal(stream.run(function, x).result(), table[::-1])
    np.testing.assert_allclose(stream.read(total).result(), 2 * (table[::-1] * table).sum(axis=0))
    assert facts_of(svc, function)["jit"]


def test_a_call_that_would_pass_the_memory_limit_is_refused(svc, jit):
    function = jit(lambda x: namespace(x).sort(x[:, None] * x, axis=0)[0])
    with pytest.raises(execsvc.ResourceExhaustedError, match="memory"):
        function(np.ones(8000)).result()
    assert facts_of(svc, function)["jit"]


def test_fusion_does_not_lift_the_bound_on_work(svc, jit):
    function = jit(lambda x: namespace(x).sum(abs(x[:, None] - x), axis=1))
    with pytest.raises(execsvc.ResourceExhaustedError, match="memory"):
        function(np.ones(20_000)).result()
    assert "larger than max_memory" in facts_of(svc, function)["jit_refusal"]


@pytest.mark.slow
def test_long_work_is_left_to_numpy_which_can_be_cancelled(svc, jit):
    function, stream = jit(long_chain(MAX_NODES)), svc.stream()
    stream.run(function, stream.xp.ones(2**24))
    eventually(lambda: calls_of(svc, function.name))
    stream.cancel()
    assert "cannot be stopped" in facts_of(svc, function)["jit_refusal"]


@pytest.mark.parametrize("key", [..., None, ()])
def test_a_scalar_can_be_assigned_to(svc, jit, key):
    def assign(x):
        y = x * 2
        y[key] = x
        return y, namespace(x).add_at(x * 3, key, x)

    function = jit(assign)
    assert [each.result() for each in function(np.float64(1))] == [1, 4]
    assert facts_of(svc, function)["reruns"] == 0


@pytest.mark.sampled
@pytest.mark.parametrize("op", ["det", "slogdet"])
def test_a_second_derivative_that_scatters_into_a_scalar_compiles(svc, jit, op):
    stream = svc.stream()

    def gradient(python, x):
        with stream.tape() as tape:
            tape.watch(x)
            y = python(x)
        return tape.gradient(y, x)

    def determinant(x):
        return stream.run(op, x) if op == "det" else stream.run(op, x)[1]

    def second(x):
        return gradient(lambda x: gradient(determinant, x), x)

    function, x = jit(second), stream.tensor(np.random.default_rng(0).normal(size=(3, 3)))
    np.testing.assert_allclose(function(x).result(), second(x).result())
    assert facts_of(svc, function)["reruns"] == 0


@pytest.mark.slow
def test_the_daemon_answers_and_cancels_while_it_compiles(svc, jit):
    function, stream = jit(long_chain(MAX_NODES)), svc.stream()
    function.trace(X)
    with pytest.raises(execsvc.DeadlineExceededError):
        stream.run(function, X, timeout=0.05).result()
    svc.ping()
    assert facts_of(svc, function)["compilations"] == 0


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads /proc")
def test_clearing_the_caches_frees_a_programs_copy_of_its_constants(daemon, svc, jit):
    def resident():
        status = Path(f"/proc/{daemon.pid}/status").read_text()
        return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    table = svc.stream().xp.ones(2**23 + 1)[1:]  # 64 MiB, and not aligned.
    function = jit(lambda x: namespace(x).max(x + table))
    assert function(np.float64(1)).result() == 2
    before = resident()
    svc.clear_caches()
    eventually(lambda: before - resident() > 60 * 2**20)


@pytest.mark.slow
def test_a_daemon_that_has_compiled_starts_workers_logs_nothing_and_exits(start_daemon, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    daemon = start_daemon("--jit", "on", "--model", f"echo={tmp_path}/model.py")
    with execsvc.connect(daemon.unix) as svc:
        model = svc.model("echo")
        function = svc.function(lambda x: x + 1, name="first")
        function(X).result()
        assert facts_of(svc, function)["jit"]
        svc.load_model("echo")  # In a new worker.
        np.testing.assert_array_equal(model.infer({"x": X})["x"], X)
        with pytest.raises(execsvc.DeadlineExceededError):
            svc.stream().run(svc.function(long_chain(MAX_NODES)), X, timeout=0.2).result()
    assert daemon.stop() == 0
    assert not re.search("jax|xla|absl|warning", daemon.log, re.IGNORECASE)


@pytest.mark.slow
def test_a_daemon_exits_cleanly_under_a_compilation_that_it_gave_up(start_daemon, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from execsvc_server.functions.xla import patience\npatience.MAX_SECONDS = 0.05\n"
    )
    daemon = start_daemon(env=importing_from(tmp_path))
    with execsvc.connect(daemon.unix) as svc:
        function = svc.function(long_chain(MAX_NODES), name="f", jit=True)
        function(X).result()
        assert "had not compiled it" in facts_of(svc, function)["jit_refusal"]
    assert daemon.stop() == 0
