"""A handle of one worker as an input on another."""

import gc
import signal

import numpy as np
import pytest

import execsvc
from support.daemons import PATIENCE

SIZES = [0, 3, 2**12, 2**20]


@pytest.fixture
def svc(cluster):
    with execsvc.connect(cluster.leader.unix) as client:
        yield client


@pytest.fixture
def here(svc):
    return svc.stream()


@pytest.fixture
def there(svc):
    return svc.worker("worker-1").stream()


@pytest.mark.parametrize("size", SIZES)
def test_a_handle_goes_there_and_back(here, there, size):
    values = np.arange(size, dtype="float32")
    doubled = there.run("multiply", here.tensor(values), 2)
    assert doubled.shape == (size,)
    np.testing.assert_array_equal(here.run("add", doubled, 1).result(), values * 2 + 1)


def test_an_operator_runs_on_the_worker_of_its_left_side(here, there):
    assert (there.tensor([1, 2]) + here.tensor([10, 20])).result().tolist() == [11, 22]


def test_a_view_that_is_not_contiguous_crosses(here, there):
    values = np.arange(2**18).reshape(2**9, -1)
    crossed = there.run("positive", here.tensor(values).T[::2])
    np.testing.assert_array_equal(crossed.result(), values.T[::2])


def test_the_data_does_not_pass_through_the_client(cluster, here, there, monkeypatch):
    from execsvc_client.core.calls import Call

    received = []
    monkeypatch.setattr(Call, "on_items", lambda *item: received.append(item))
    ones = here.xp.ones(2**20)
    total = there.run("sum", ones)
    there.sync()
    assert received == []
    monkeypatch.undo()
    assert total.result() == 2**20


def test_a_node_waits_for_a_handle_that_is_not_ready(svc, here, there, name):
    queue = svc.queue(name)
    waiting = there.run("negative", here.dequeue(queue))
    with pytest.raises(execsvc.DeadlineExceededError):
        waiting.result(timeout=0.05)
    queue.enqueue(np.arange(3))
    assert waiting.result().tolist() == [0, -1, -2]


def test_a_nested_item_is_enqueued_on_another_worker(svc, here, there, name):
    source, sink = svc.queue(name), svc.worker("worker-1").queue(name)
    source.enqueue({"x": np.arange(2), "tag": "a"})
    there.enqueue(sink, {"item": here.dequeue(source), "own": there.tensor([7])})
    item = sink.dequeue(timeout=PATIENCE)
    assert item["item"]["tag"] == "a"
    assert (item["item"]["x"].tolist(), item["own"].tolist()) == ([0, 1], [7])


def test_the_error_of_a_handle_crosses_with_it(here, there):
    failed = here.run("take", here.tensor([1, 2]), here.tensor([5]))
    with pytest.raises(execsvc.InvalidArgumentError, match="out of bounds"):
        there.run("negative", failed).result()


def test_a_function_takes_handles_of_two_workers(svc, here, there):
    add = svc.worker("worker-1").function(lambda a, b: a + b * 2)
    assert there.run(add, here.tensor([1.0]), there.tensor([2.0])).result().tolist() == [5.0]


def test_gradients_flow_back_across_workers(here, there):
    x = here.tensor([1.0, 2.0])
    with here.tape() as tape:
        tape.watch(x)
        loss = here.xp.sum(there.xp.multiply(x, x) * 3.0)
    assert tape.gradient(loss, x).result().tolist() == [6.0, 12.0]


def test_a_handle_that_is_dropped_at_once_still_arrives(here, there):
    results = [there.run("negative", here.tensor([number]) + 1) for number in range(200)]
    assert [each.result()[0] for each in results] == [-1 - number for number in range(200)]


def test_a_handle_of_an_unnamed_daemon_is_refused(daemon, there):
    with execsvc.connect(daemon.unix) as alone:
        handle = alone.stream().tensor([1])
        with pytest.raises(execsvc.InvalidArgumentError, match="another client"):
            there.run("negative", handle)


def test_the_copy_is_made_once_and_goes_with_the_handle(start_cluster):
    svc = start_cluster(2).connect()
    other = svc.worker("worker-1")
    here, there = svc.stream(), other.stream()
    x = here.xp.ones(2**20, dtype="uint8")
    assert [there.xp.max(x).result() for _ in range(3)] == [1, 1, 1]
    assert 2**20 <= other.stats()["memory"]["used"] < 2**21
    del x
    gc.collect()
    svc.sync()
    assert other.stats()["memory"]["used"] < 2**20


def test_a_copy_that_does_not_fit_fails_alone(start_cluster):
    cluster = start_cluster(1)
    cluster.add("--max-memory", "8MiB")
    svc = cluster.connect()
    here, there = svc.stream(), svc.worker("worker-1").stream()
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"):
        there.xp.max(here.xp.ones(2**24, dtype="uint8")).result()
    assert svc.worker("worker-1").stream().xp.max(here.tensor([3])).result() == 3


@pytest.mark.slow
def test_copies_count_against_their_client_for_as_long_as_they_live(start_cluster):
    cluster = start_cluster(1)
    cluster.add("--max-client-memory", "3MiB")
    svc = cluster.connect()
    here, other = svc.stream(), svc.worker("worker-1")

    def copied():
        source = here.xp.ones(2**21, dtype="uint8")
        assert other.stream().xp.max(source).result() == 1
        return source

    kept = copied()
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_client_memory"):
        copied()
    del kept
    gc.collect()
    other.ping()
    copied()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_node_fails_when_the_worker_of_its_input_is_lost(start_cluster, fault):
    cluster = start_cluster(2, "--keep-alive", "2")
    svc = cluster.connect()
    other = svc.worker("worker-1")
    waiting = svc.stream().run("negative", other.stream().dequeue(other.queue("empty")))
    svc.ping()
    cluster["worker-1"].process.send_signal(fault)
    with pytest.raises(execsvc.UnavailableError, match="worker-1"):
        waiting.result(timeout=PATIENCE)
    cluster["worker-1"].kill()


async def test_a_handle_crosses_on_the_async_face(cluster):
    async with execsvc.aconnect(cluster.leader.tcp) as svc:
        here, there = svc.stream(), (await svc.worker("worker-2")).stream()
        back = here.run("add", there.run("multiply", here.tensor([1, 2]), 3), 1)
        assert (await back.result()).tolist() == [4, 7]


async def test_a_client_that_is_still_connecting_is_not_taken_for_a_stranger(start_cluster):
    cluster = start_cluster(2, "--keep-alive", "60")
    async with execsvc.aconnect(cluster["worker-1"].unix, keep_alive=None) as home:
        there = (await home.worker("worker-0")).stream()
        cluster["worker-1"].kill()
        with pytest.raises(execsvc.UnavailableError):
            await home.ping()
        cluster.restart("worker-1")
        cluster.freeze("worker-1")
        early = home.stream().tensor([1.0])
        with pytest.raises(execsvc.UnavailableError, match="handle is still connecting"):
            there.run("negative", early)
        doubled = there.run(home.function(lambda x: x * 2), there.tensor([1.0]))
        assert (await doubled.result()).tolist() == [2.0]
        cluster.thaw("worker-1")
        await home.ping()
        assert (await there.run("negative", early).result()).tolist() == [-1.0]
