"""What torch's devices do beyond the conformance suite: keys, layouts, memory and refusals."""

import importlib.util
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import execsvc
from devices.conformance_checks import Pair
from support.commands import importing_from
from support.daemons import DaemonProcess

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="needs the torch extra"
)

DEVICE = "torch:cpu:0"
BLOCK = np.arange(81, dtype=np.int32).reshape(3, 3, 3, 3)
PLACES = st.integers(-3, 2)
BOUNDS = st.none() | st.integers(-4, 4)
KEY_PARTS = st.one_of(
    PLACES,
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 2, -1, -2, -(2**62)])),
    st.sampled_from([None, ..., np.array(True), np.array(False), np.array(1), np.uint8([2, 2])]),
    st.sampled_from([np.array([True, False, True]), np.eye(3, dtype=bool), np.array([0, 3])]),
    st.lists(PLACES, min_size=2, max_size=2).map(np.array),
    st.lists(PLACES, min_size=3, max_size=3).map(lambda places: np.array(places)[:, None]),
)


@pytest.fixture(scope="module")
def daemon():
    with DaemonProcess("--max-memory", "64GiB") as process:
        yield process


@pytest.fixture
def s(svc):
    with svc.stream(device=DEVICE) as stream:
        yield stream


@pytest.fixture
def pair(svc, s):
    with svc.stream(device="cpu:0") as reference:
        yield Pair(DEVICE, s, reference)


def memory_of(daemon, field):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return 1024 * int(status.partition(f"{field}:")[2].split()[0])


@pytest.mark.slow
@given(key=st.lists(KEY_PARTS, max_size=4).map(tuple))
def test_any_key_reads_writes_and_adds_as_on_cpu_0(pair, key):
    def index(s, handles):
        (x,) = handles
        selected = s.run("getitem", x, key)
        # Unlike the selection itself, these differ where an index repeats.
        shape = selected.result(timeout=60).shape
        value = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
        return [selected, s.run("setitem", x, key, value), s.run("add_at", x, key, value)]

    assert pair.compare("getitem", index, [BLOCK]) is None


@pytest.mark.parametrize("op", ["floor_divide", "remainder", "pow", "bitwise_right_shift", "less"])
def test_the_upper_half_of_uint64_is_not_taken_for_negative(pair, op):
    edges = np.array([0, 1, 2, 3, 63, 64, 2**62, 2**63 - 1, 2**63, 2**63 + 3, 2**64 - 1], np.uint64)
    assert pair.compare(op, lambda s, xs: [s.run(op, *xs)], [edges[:, None], edges]) is None


@pytest.mark.parametrize("op", ["less", "equal", "add", "maximum", "divide", "clip"])
@pytest.mark.parametrize("number", [300, -1, 2.5, True])
def test_a_python_number_is_weak_and_never_wraps(pair, op, number):
    assert (
        pair.compare(op, lambda s, xs: [s.run(op, *xs, number)], [np.uint8([0, 44, 255])]) is None
    )


@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[:, ::-1], np.s_[None]])
def test_a_view_from_cpu_0_arrives_whole_and_stays_unchanged(svc, s, daemon, key):
    with svc.stream() as host:
        source = host.tensor(BLOCK)
        moved = source[key].to_device(DEVICE)
        changed = s.run("add_at", moved, ..., 1)
        np.testing.assert_array_equal(changed.result(timeout=60), BLOCK[key] + 1)
        np.testing.assert_array_equal(moved.result(timeout=60), BLOCK[key])
        np.testing.assert_array_equal(source.result(timeout=60), BLOCK)
    assert "Warning" not in daemon.log


def test_a_gap_names_the_op_the_dtype_and_the_device(s):
    with pytest.raises(execsvc.UnimplementedError, match=f"sort of complex64 .* on {DEVICE}"):
        s.run("sort", np.complex64([2, 1j])).result(timeout=60)
    with pytest.raises(execsvc.UnimplementedError):
        s.sync(timeout=60)


@pytest.mark.sampled
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_small_slice_does_not_keep_its_base_alive(s, daemon):
    s.run("ones", 1).result(timeout=60)
    before = memory_of(daemon, "VmRSS")
    slices = [s.run("ones", 2**23)[:2] for _ in range(8)]
    assert [each.result(timeout=60).tolist() for each in slices] == [[1, 1]] * 8
    s.sync(timeout=60)
    assert memory_of(daemon, "VmRSS") - before < 4 * 2**26


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_running_out_of_memory_fails_that_node_alone(svc, s, daemon):
    kept = s.run("ones", 3)
    kept.result(timeout=60)
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_AS)
    resource.prlimit(
        daemon.pid, resource.RLIMIT_AS, (memory_of(daemon, "VmSize") + 2**29, limits[1])
    )
    try:
        with pytest.raises(execsvc.ResourceExhaustedError, match=f"out of memory on {DEVICE}"):
            s.run("ones", 2**27).result(timeout=60)
    finally:
        resource.prlimit(daemon.pid, resource.RLIMIT_AS, limits)
    with pytest.raises(execsvc.ResourceExhaustedError):
        s.sync(timeout=60)
    assert (kept + 1).result(timeout=60).tolist() == [2, 2, 2]


def test_a_window_that_overhangs_its_whole_input_pools_as_on_cpu_0(pair):
    def pool(s, handles):
        options = {"kernel_size": 7, "stride": 2**40, "ceil_mode": True}
        return [s.run(op, *handles, **options) for op in ("max_pool2d", "avg_pool2d")]

    assert pair.compare("avg_pool2d", pool, [BLOCK]) is None


PLUGIN = """
from execsvc.plugins import Op, OpPlugin, Prediction

def kernel(xp, x):
    assert "torch" in xp.__name__
    return x + xp.ones(x.shape[-1], dtype=xp.float32)

BUMP = Op("bump", ["x"], lambda x: Prediction((x,)))
PLUGIN = OpPlugin(interface_version=1, op=BUMP, kernel=kernel)
"""
CLIENT = """
import sys, numpy as np, execsvc, pytest

with execsvc.connect(sys.argv[1]) as svc:
    s = svc.stream(device="torch:cpu:0")
    assert s.run("bump", np.float32([1, 2])).result().tolist() == [2, 3]
    with pytest.raises(execsvc.InvalidArgumentError, match="its rule promised"):
        s.run("bump", np.int8([1, 2])).result()
    with pytest.raises(execsvc.InvalidArgumentError):
        s.sync()
"""


@pytest.mark.slow
def test_a_plugins_op_computes_with_torch_and_is_held_to_its_rule(start_daemon, tmp_path):
    (tmp_path / "bump.py").write_text(PLUGIN)
    (record := tmp_path / "bump-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: bump\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[execsvc.ops]\nbump = bump:PLUGIN\n")
    env = importing_from(tmp_path)
    command = [sys.executable, "-c", CLIENT, start_daemon("--plugin", "bump", env=env).unix]
    subprocess.run(command, env=os.environ | env, check=True, timeout=60)
