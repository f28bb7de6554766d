"""Where ops run, what is copied, and what each placement policy makes of that."""

import contextlib
import gc
import warnings
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess

ONES = np.ones(3, np.float32)
LARGE = np.arange(2**21, dtype=np.float32)
OTHERS = ["cpu:1", "torch:cpu:0", "jax:cpu:1"]


@pytest.fixture(scope="module")
def daemon():
    with DaemonProcess("--cpu-devices", 2) as process:
        yield process


@pytest.fixture
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client


@pytest.mark.slow
def test_listing_devices_imports_no_back_end_and_using_one_keeps_its_incarnation(start_daemon):
    daemon = start_daemon("--cpu-devices", 2)
    with execsvc.connect(daemon.unix) as svc:
        listed = {each.name: each for each in svc.devices()}
        assert {"cpu:0", "cpu:1", *OTHERS} <= set(listed)
        assert (listed["cpu:1"].kind, listed["jax:cpu:1"].backend) == ("cpu", "jax")
        assert listed["cpu:0"].memory_bytes > 2**28
        if all(each.kind in ("cpu", "custom") for each in listed.values()):
            maps = Path(f"/proc/{daemon.pid}/maps").read_text()
            assert "libtorch" not in maps and "jaxlib" not in maps
        facts = svc.inspect_backend("torch")
        assert facts["incarnation"] == listed["torch:cpu:0"].incarnation
        assert {each.name: each for each in svc.devices()} == listed


@pytest.mark.parametrize("device", ["cpu:2", "gpu", "", "torch:cpu:9", 0])
def test_an_unknown_device_is_refused_at_once_with_the_list(svc, device):
    for attempt in (
        lambda: svc.stream(device=device),
        lambda: svc.stream().tensor(ONES).to_device(device),
        lambda: svc.stream().xp.zeros(1, device=device),
    ):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"cpu:[01]|device"):
            attempt().sync()


def test_a_wrong_policy_or_back_end_names_the_right_ones(svc):
    with pytest.raises(execsvc.InvalidArgumentError, match="silent_for_int32"):
        svc.stream(placement="loud")
    with pytest.raises(execsvc.InvalidArgumentError, match="numpy, torch, jax"):
        svc.inspect_backend("tensorflow")
    with pytest.raises(execsvc.InvalidArgumentError, match="no client"):
        svc.reset_backend("numpy")


@pytest.mark.slow
@pytest.mark.parametrize("device", OTHERS)
def test_everything_that_enters_a_stream_lands_on_its_device_and_can_leave(svc, name, device):
    queue, variable = svc.queue(name), svc.variable(name, ONES)
    with svc.stream(device=device, placement="explicit") as s:
        x = s.tensor(ONES)
        s.enqueue(queue, {"x": x * 2, "label": "cat"})
        item = s.dequeue(queue)
        s.assign_add(variable, item["x"])
        total = s.read(variable) + item["x"] + ONES
        assert {each.device for each in (x, item, total)} == {s.device} == {device}
        assert total.result().tolist() == [6, 6, 6]
        assert item.result()["label"] == item["label"].result() == "cat"
        assert svc.variable(f"{name}-copy", total).shape == (3,)
        assert s.run("nonzero", total)[0].shape == (3,)
        assert f"on {device}, ready: [6., 6., 6.]" in repr(total)


@pytest.mark.parametrize("device", OTHERS)
def test_a_function_runs_on_the_device_with_its_constants_and_variables(svc, name, device):
    variable, s = svc.variable(name, ONES), svc.stream(device=device)
    captured = s.tensor(ONES * 3)

    def step(x):
        s.assign_add(variable, x)
        return {"y": x * captured + s.read(variable), "x": x}

    function = svc.function(step)
    results = [s.run(function, s.tensor(ONES)) for _ in range(2)]
    assert [each["y"].result()[0] for each in results] == [5, 6]
    assert results[1]["x"].device == device
    assert svc.stream().read(variable).result()[0] == 3


def test_a_stream_with_no_device_runs_each_op_where_its_inputs_are(svc):
    s = svc.stream()
    here = s.tensor(ONES)
    there = here.to_device("cpu:1")
    assert there.to_device("cpu:1") is there and s.device is None
    assert [(here + here).device, (there + 1).device, (here + there).device] == [
        "cpu:0",
        "cpu:1",
        "cpu:1",
    ]
    here += there
    assert here.device == "cpu:0" and here.result()[0] == 2


def test_a_device_keyword_overrules_the_stream_and_its_policy(svc):
    s = svc.stream(device="cpu:1", placement="explicit")
    xp, x = s.xp, s.tensor(ONES)
    made = [
        xp.ones(3, device="cpu:0"),
        xp.ones_like(x, device="cpu:0"),
        xp.astype(x, xp.float64, device="cpu:0"),
        xp.asarray([1, 1, 1], device="cpu:0"),
        s.run("full", (3,), 1, device="cpu:0"),
    ]
    assert [(each.device, each.result().tolist()) for each in made] == [("cpu:0", [1, 1, 1])] * 5
    info = xp.__array_namespace_info__()
    assert info.default_device() == "cpu:1" and set(OTHERS) < set(info.devices())


def test_a_copy_is_not_ready_before_its_source(svc, name):
    queue = svc.queue(name)
    copy = svc.stream().dequeue(queue).to_device("cpu:1")
    svc.ping()
    assert not copy.ready() and copy.device == "cpu:1"
    queue.enqueue(ONES)
    assert copy.result().tolist() == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("device", OTHERS[:2])
def test_a_copy_within_one_memory_takes_none_and_keeps_its_source_charged(start_daemon, device):
    with execsvc.connect(start_daemon("--cpu-devices", 2).tcp) as svc, svc.stream() as s:

        def used():
            s.sync()
            return round(svc.stats()["memory"]["used"] / LARGE.nbytes)

        x = s.tensor(LARGE) + 0
        copies = [x.to_device(device) for _ in range(5)]
        copies.append(copies[0].to_device("cpu:0"))
        del x
        assert used() == 1
        doubled = copies[0] * 2
        assert used() == 2
        assert np.array_equal(doubled.result(), LARGE * 2)
        del copies, doubled
        assert used() == 0


@pytest.mark.slow
def test_a_device_in_the_hosts_memory_obeys_max_memory(start_daemon):
    with execsvc.connect(start_daemon("--max-memory", "64MiB").unix) as svc:
        s = svc.stream(device="torch:cpu:0")
        s.xp.ones(2**24)
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"):
            s.sync()
        assert s.xp.ones(2).result().tolist() == [1, 1]


def test_explicit_fails_at_the_line_and_names_both_devices(svc):
    x, s = svc.stream().tensor(ONES), svc.stream(device="cpu:1", placement="explicit")
    for attempt in ("exp", svc.function(lambda x: x + 1)):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"runs on cpu:1.* is on cpu:0"):
            s.run(attempt, x)
    assert s.run("add", x.to_device("cpu:1"), ONES).result()[0] == 2


@pytest.mark.parametrize(
    ("placement", "dtype", "copies"),
    [
        ("explicit", "int32", False),
        ("silent_for_int32", "int32", True),
        ("silent_for_int32", "int64", False),
        ("silent_for_int32", "float32", False),
        ("silent", "float32", True),
    ],
)
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("nested", [True, False])
def test_each_policy_holds_also_where_only_the_daemon_knows_the_dtype(
    svc, name, placement, dtype, copies, known, nested
):
    queue, host, item = svc.queue(name), svc.stream(), ONES.astype(dtype)
    item = {"x": item} if nested else item
    queue.enqueue(item)
    x = host.tensor(item) if known else host.dequeue(queue)
    s = svc.stream(device="cpu:1", placement=placement)

    def attempt():
        return (s.run("getitem", x, "x") if nested else s.run("abs", x)).result()

    if copies:
        assert attempt().tolist() == [1, 1, 1]
    else:
        with pytest.raises(execsvc.InvalidArgumentError, match=f"cpu:1.*cpu:0.*{placement}"):
            attempt()


@pytest.mark.slow
def test_the_daemons_policy_holds_until_a_stream_names_its_own_and_warns_once(start_daemon):
    daemon = start_daemon("--cpu-devices", 2, "--placement", "WARN")
    with execsvc.connect(daemon.unix) as svc, warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        x, s = svc.stream().tensor(ONES), svc.stream(device="cpu:1")
        svc.stream(device="cpu:1", placement="silent").run("abs", x).result()
        assert not seen
        assert [s.run("abs", x).result()[0] for _ in range(3)] == [1, 1, 1]
    [warning] = seen
    assert (warning.category, warning.filename) == (execsvc.PlacementWarning, __file__)
    daemon.stop()
    assert daemon.log.count("abs runs on cpu:1, and an input of it is on cpu:0") == 1


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_a_reset_fails_old_handles_clearly_and_spares_the_rest(svc, name, backend):
    device, function = f"{backend}:cpu:0", svc.function(lambda x: x + ONES)
    s = svc.stream(device=device)
    old, other = s.run(function, ONES), svc.stream(device="cpu:1").tensor(ONES)
    saved = old.to_device("cpu:0")
    svc.sync()
    before = {each.name: each.incarnation for each in svc.devices()}
    incarnation = svc.reset_backend(backend)
    after = {each.name: each.incarnation for each in svc.devices()}
    assert after[device] == incarnation != before[device] and after["cpu:1"] == before["cpu:1"]
    for use in (
        lambda: old,
        lambda: old + 1,
        lambda: old.to_device("cpu:0"),
        lambda: s.run(function, old),
        lambda: s.enqueue(svc.queue(name), old),
    ):
        with pytest.raises(execsvc.FailedPreconditionError, match=f"{device}.*was reset"):
            use().result()
        with contextlib.suppress(execsvc.FailedPreconditionError):
            s.sync()
    assert s.run(function, other + saved).result().tolist() == [4, 4, 4]


async def test_the_async_face_places_too(daemon):
    async with execsvc.aconnect(daemon.unix) as svc:
        assert "cpu:1" in [each.name for each in await svc.devices()]
        assert (await svc.inspect_backend("numpy"))["version"] == np.__version__
        assert (
            await svc.reset_backend("torch") == (await svc.inspect_backend("torch"))["incarnation"]
        )
        async with svc.stream(device="cpu:1", placement="explicit") as s:
            y = (s.tensor(ONES) * 2).to_device("cpu:0")
            assert y.device == "cpu:0" and (await y.result())[0] == 2


@pytest.mark.parametrize("device", OTHERS[1:])
@pytest.mark.parametrize("batched", [False, True])
def test_an_item_that_the_device_cannot_hold_goes_back_to_its_queue(svc, name, device, batched):
    queue, s = svc.queue(name), svc.stream(device=device)
    for text in "ab":
        queue.enqueue(np.array([text]))
    s.dequeue_batch(queue, 2) if batched else s.dequeue(queue)
    with pytest.raises(execsvc.UnimplementedError, match=device):
        s.sync()
    assert [queue.dequeue(timeout=0)[0] for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize("device", OTHERS)
def test_a_dequeue_onto_a_device_is_one_node_that_can_poll(svc, name, device):
    queue, s = svc.queue(name), svc.stream(device=device, in_flight=1)
    waiting = s.dequeue(queue, timeout=60)
    queue.enqueue(LARGE)
    assert waiting.device == device and np.array_equal((waiting + 1).result(), LARGE + 1)
    queue.enqueue(ONES)
    assert s.dequeue(queue, timeout=0).result().tolist() == [1, 1, 1]


@pytest.mark.slow
def test_a_dequeue_cancelled_while_its_back_end_starts_loses_nothing(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        queue, s = svc.queue("items"), svc.stream(device="jax:cpu:0")
        queue.enqueue(ONES)
        taken = s.dequeue(queue)
        svc.ping()
        s.cancel()
        try:
            item = taken.result()
        except execsvc.CancelledError:
            item = queue.dequeue(timeout=0)
        assert item.tolist() == [1, 1, 1]


def test_a_dequeue_that_waits_through_a_reset_gives_a_live_handle(svc, name):
    queue, s = svc.queue(name), svc.stream(device="torch:cpu:0")
    s.tensor(ONES).result()
    waiting = s.dequeue(queue)
    svc.reset_backend("torch")
    queue.enqueue(ONES)
    assert waiting.result().tolist() == [1, 1, 1]


@pytest.mark.slow
def test_a_constant_result_stays_charged_after_its_function_has_gone(start_daemon):
    with execsvc.connect(start_daemon().tcp) as svc, svc.stream(device="torch:cpu:0") as s:
        constant, results = np.ones(2**12, np.float32), []
        for _ in range(20):
            results.append(s.run(svc.function(lambda x: (x, s.tensor(constant))), ONES)[1])
        gc.collect()
        s.sync()
        svc.clear_caches()
        held = svc.stats()["memory"]["used"]
        del results
        s.sync()
        assert held - svc.stats()["memory"]["used"] >= 20 * constant.nbytes
