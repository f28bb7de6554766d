"""A parallel device whose components are on several workers."""

import numpy as np
import pytest

import execsvc
from support.daemons import PATIENCE

DEVICES = ["cpu:0", "worker-1/cpu:0", "worker-2/cpu:0"]


@pytest.fixture
def svc(cluster):
    with execsvc.connect(cluster.leader.unix) as client:
        yield client


@pytest.fixture
def device(svc):
    return svc.parallel_device(DEVICES)


def parts(device, x):
    return [part.result(timeout=PATIENCE).tolist() for part in device.unpack(x)]


def test_each_component_runs_on_its_worker(device):
    x = device.pack([[1.0], [2.0], [3.0]])
    assert parts(device, x * 2 + device.broadcast([10.0])) == [[12.0], [14.0], [16.0]]
    assert device.devices == DEVICES
    assert "worker-2/cpu:0" in repr(x)


def test_handles_of_any_worker_are_packed(svc, device):
    streams = [svc.worker(name).stream() for name in ("worker-2", "worker-0", "worker-1")]
    x = device.pack([stream.tensor([at]) for at, stream in enumerate(streams)])
    assert parts(device, -x) == [[0], [-1], [-2]]


def test_all_reduce_gives_every_worker_the_same_bits(device):
    values = np.random.default_rng(0).normal(size=(3, 2**16)).astype("float32")
    first, *others = parts(device, device.all_reduce(device.pack(list(values)), "mean"))
    assert others == [first, first]
    np.testing.assert_allclose(first, values.mean(axis=0), atol=1e-6)


def test_a_function_runs_on_every_worker(svc, device):
    square = svc.function(lambda x: x * x)
    assert parts(device, device.run(square, device.pack([[1], [2], [3]]))) == [[1], [4], [9]]


def test_the_gradient_of_a_broadcast_weight_is_summed_over_workers(svc, device):
    weight, x = svc.stream().tensor([2.0]), device.pack([[1.0], [2.0], [3.0]])
    with device.tape() as tape:
        tape.watch(weight)
        loss = device.xp.sum((device.broadcast(weight) * x) ** 2)
    assert tape.gradient(loss, weight).result().tolist() == [2 * 2.0 * (1 + 4 + 9)]


@pytest.mark.parametrize("failing", range(3))
def test_the_first_failure_is_reported_once_and_cleared(svc, device, failing):
    for _ in range(3):
        indices = device.pack([[5 if at == failing else 0] for at in range(3)])
        device.all_reduce(device.xp.take(device.broadcast([1, 2]), indices))
        with pytest.raises(execsvc.InvalidArgumentError, match="out of bounds") as raised:
            svc.sync(timeout=PATIENCE)
        assert len(raised.value.errors) == 1
        assert parts(device, device.all_reduce(device.pack([[1], [2], [3]]))) == [[6]] * 3


def test_a_failure_cancels_a_component_that_waits_on_another_worker(svc, device, name):
    other = svc.worker("worker-1")
    never = other.stream().dequeue(other.queue(name))
    here = svc.stream()
    failed = here.run("take", here.tensor([1, 2]), here.tensor([5]))
    device.pack([failed, never, [0]])
    with pytest.raises(execsvc.InvalidArgumentError, match="out of bounds"):
        device.sync(timeout=PATIENCE)


def test_an_unknown_worker_is_refused_by_name(svc):
    with pytest.raises(execsvc.NotFoundError, match="worker-9"):
        svc.parallel_device(["cpu:0", "worker-9/cpu:0"])


def test_a_dead_worker_fails_the_step(start_cluster):
    cluster = start_cluster(2)
    svc = cluster.connect()
    device = svc.parallel_device(DEVICES[:2])
    other = svc.worker("worker-1")
    x = device.pack([[1], other.stream().dequeue(other.queue("empty"))])
    total = device.unpack(device.all_reduce(x))[0]
    cluster["worker-1"].kill()
    with pytest.raises(execsvc.UnavailableError):
        total.result(timeout=PATIENCE)
    with pytest.raises(execsvc.UnavailableError):
        svc.sync(timeout=PATIENCE)
    svc.sync()


async def test_the_async_face_needs_its_workers_reached_first(cluster):
    async with execsvc.aconnect(cluster.leader.tcp) as svc:
        with pytest.raises(execsvc.InvalidArgumentError, match=r"await svc\.worker"):
            svc.parallel_device(DEVICES[:2])
        await svc.worker("worker-1")
        device = svc.parallel_device(DEVICES[:2])
        total = device.all_reduce(device.pack([[1], [2]]))
        assert [(await part.result()).tolist() for part in device.unpack(total)] == [[3], [3]]
