"""What is particular to the JAX back end: its clients, its executables, and its use of NumPy."""

import concurrent.futures
import contextlib
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import execsvc
from support.commands import importing_from
from support.daemons import DaemonProcess

jax = pytest.importorskip("jax")

DEVICE = "jax:cpu:1"
X = np.arange(1, 7, dtype=np.float32)
# A second CPU client under another name is all that jax asks of a plugin.
PLUGIN = """
from jax._src import xla_bridge
from jaxlib import xla_client

def initialize():
    xla_bridge.register_backend_factory("mock", {factory}, priority=500, fail_quietly=False)
"""


@pytest.fixture(scope="module")
def svc():
    with DaemonProcess("--cpu-devices", 3) as daemon, execsvc.connect(daemon.unix) as client:
        # First, so that every test here meets a jax that a function started.
        with client.stream() as s:
            assert_array_equal(s.run(client.function(lambda x: -x, jit=True), s.tensor(X)), -X)
        yield client


@pytest.fixture
def s(svc):
    with svc.stream(device=DEVICE) as stream:
        yield stream


def compilations(svc):
    return svc.inspect_backend("jax")["executables"]["misses"]


def run_on_numpy(svc, reason):
    return svc.inspect_backend("jax")["run_on_numpy"].get(reason, 0)


def test_the_client_has_as_many_devices_as_the_daemon_was_told(svc):
    facts = svc.inspect_backend("jax")
    assert list(facts["devices"]) == ["jax:cpu:0", "jax:cpu:1", "jax:cpu:2"]
    assert facts["version"] == jax.__version__
    cpu = facts["platforms"]["cpu"]
    assert (cpu["device_count"], cpu["local_device_count"], cpu["process_index"]) == (3, 3, 0)
    assert cpu["platform_version"]


def test_one_op_runs_on_each_device_with_or_without_inputs(svc):
    for device in svc.inspect_backend("jax")["devices"]:
        with svc.stream(device=device) as s:
            total = s.tensor(X) + s.run("ones", (6,), dtype=np.float32)
            assert total.device == device
            assert_array_equal(total.result(), X + 1, strict=True)


@pytest.mark.parametrize(
    "fn",
    [
        lambda xp, x, n: x * n,
        lambda xp, x, n: (n + 0.5) / x,
        lambda xp, x, n: xp("where", x > 2, x, n),
        lambda xp, x, n: xp("clip", x, n, 5),
    ],
)
def test_a_new_python_number_needs_no_compilation(svc, s, fn):
    x = s.tensor(X)
    fn(s.run, x, 1).result()
    before = compilations(svc), svc.inspect_backend("jax")["run_on_numpy"]
    for n in (2, 3, 4):
        expected = fn(lambda name, *args: getattr(np, name)(*args), X, n)
        assert_array_equal(fn(s.run, x, n).result(), expected, strict=True)
    assert (compilations(svc), svc.inspect_backend("jax")["run_on_numpy"]) == before


def test_a_python_number_beyond_the_dtype_is_treated_as_numpy_does(s):
    x = s.tensor(X.astype(np.uint8))
    assert (x > -1).result().all()
    assert_array_equal((x / 300).result(), X.astype(np.uint8) / 300, strict=True)
    with pytest.raises(execsvc.InvalidArgumentError, match="300"):
        (x + 300).result()
    with contextlib.suppress(execsvc.InvalidArgumentError):
        s.sync()


@pytest.mark.parametrize(
    ("reason", "fn"),
    [
        ("empty", lambda s, x: s.run("sum", x[:0])),
        ("shape_from_data", lambda s, x: x[x > 2]),
        ("exact_values", lambda s, x: s.run("random_normal", s.tensor(np.int64(7)), (3,))),
        ("in_doubt", lambda s, x: s.run("setitem", x, np.array([0, 0]), x[:2])),
        ("not_compiled", lambda s, x: s.run("eigvals", x[None, :1])),
    ],
)
def test_a_call_that_numpy_runs_is_counted_and_gives_its_very_values(svc, s, reason, fn):
    before = run_on_numpy(svc, reason)
    with svc.stream() as host:
        assert_array_equal(fn(s, s.tensor(X)).result(), fn(host, host.tensor(X)).result())
    assert run_on_numpy(svc, reason) > before


def test_executables_are_counted_and_cleared_with_the_other_caches(svc, s):
    svc.clear_caches()
    x = s.tensor(X)
    for _ in range(2):
        (-x).result()
    assert svc.cache_stats()["executables"] == 1
    svc.clear_caches()
    assert svc.cache_stats()["executables"] == 0
    assert_array_equal((-x).result(), -X)


def test_resets_beside_running_work_fail_only_old_handles(svc):
    done, progress = threading.Event(), threading.Semaphore(0)
    square = np.eye(300)

    def work(device, fn):
        while not done.is_set():
            with (
                contextlib.suppress(execsvc.FailedPreconditionError),
                svc.stream(device=device) as s,
            ):
                assert_array_equal(fn(s, s.tensor(square)).result(timeout=60), square)
                if device == DEVICE:
                    progress.release()

    compiled = svc.function(lambda x: x @ x, jit=True)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [
            pool.submit(work, DEVICE, lambda s, x: x @ x @ x),
            pool.submit(work, "cpu:0", lambda s, x: s.run(compiled, x)),
        ]
        try:
            for _ in range(5):
                svc.reset_backend("jax")
                while progress.acquire(blocking=False):
                    pass
                assert progress.acquire(timeout=60)
        finally:
            done.set()
    for each in workers:
        each.result()


def start_with_plugin(start_daemon, folder, factory):
    (folder / "jax_plugins").mkdir()
    (folder / "jax_plugins" / "mock.py").write_text(PLUGIN.format(factory=factory))
    return start_daemon(env=importing_from(folder))


@pytest.mark.slow
def test_a_plugin_adds_devices_and_a_reset_makes_a_new_client(start_daemon, tmp_path):
    factory = "lambda: print('a new client', flush=True) or xla_client.make_cpu_client()"
    daemon = start_with_plugin(start_daemon, tmp_path, factory)
    with execsvc.connect(daemon.unix) as svc:
        (mock,) = [each for each in svc.devices() if each.kind == "mock"]
        with svc.stream(device=mock.name) as s:
            x = s.tensor(X)
            assert_array_equal((x[x > 2] * 2).result(), X[2:] * 2)
        negate = svc.function(lambda x: -x, jit=True)
        with svc.stream() as s:
            assert_array_equal(s.run(negate, s.tensor(X)), -X)
        assert svc.cache_stats()["devices"] == {"jax:cpu:0": 1}
        svc.reset_backend("jax")
        assert mock.name in svc.inspect_backend("jax")["devices"]
    daemon.stop()
    assert daemon.log.count("a new client") == 2


@pytest.mark.slow
def test_a_broken_plugin_leaves_the_cpu_devices(start_daemon, tmp_path):
    daemon = start_with_plugin(start_daemon, tmp_path, "lambda: 1 / 0")
    with execsvc.connect(daemon.unix) as svc, svc.stream(device="jax:cpu:0") as s:
        assert_array_equal((-s.tensor(X)).result(), -X)
    daemon.stop()
    assert "a plugin did not start" in daemon.log


@pytest.mark.slow
def test_an_allocation_that_jax_is_refused_fails_its_node_alone(start_daemon):
    daemon = start_daemon("--max-memory", 2**62)
    with execsvc.connect(daemon.unix) as svc:
        with (
            pytest.raises(execsvc.ResourceExhaustedError, match="jax:cpu:0 has no memory"),
            svc.stream(device="jax:cpu:0") as s,
        ):
            s.run("ones", (2**55,)).result()
        with svc.stream(device="jax:cpu:0") as s:
            assert_array_equal((-s.tensor(X)).result(), -X)
