"""`svc.sync()` covers the streams on every worker that the client has reached."""

import numpy as np
import pytest

import execsvc


def fail_on(stream):
    return stream.run("take", stream.tensor([1, 2]), stream.tensor([5]))


def test_sync_waits_for_a_remote_stream(cluster, name):
    with execsvc.connect(cluster.leader.unix) as svc:
        other = svc.worker("worker-1").worker("worker-2")
        queue = other.queue(name)
        taken = other.stream().dequeue(queue)
        with pytest.raises(execsvc.DeadlineExceededError):
            svc.sync(timeout=0.05)
        queue.enqueue(np.arange(2))
        svc.sync()
        assert taken.ready()


def test_sync_combines_and_clears_the_errors_of_all_workers(cluster):
    with execsvc.connect(cluster.leader.unix) as svc:
        streams = [svc.stream(), *(svc.worker(f"worker-{n}").stream() for n in (1, 2))]
        for stream in streams:
            fail_on(stream)
        with pytest.raises(execsvc.InvalidArgumentError, match="3 streams failed") as raised:
            svc.sync()
        assert len(raised.value.errors) == 3
        svc.sync()
        assert [(each.tensor([1]) + 1).result()[0] for each in streams] == [2, 2, 2]


def test_a_timeout_clears_no_error(cluster, name):
    with execsvc.connect(cluster.leader.unix) as svc:
        other = svc.worker("worker-1")
        fail_on(svc.stream())
        queue = other.queue(name)
        other.stream().dequeue(queue)
        with pytest.raises(execsvc.DeadlineExceededError):
            svc.sync(timeout=0.05)
        queue.enqueue(np.arange(2))
        with pytest.raises(execsvc.InvalidArgumentError):
            svc.sync()


def test_a_dead_worker_is_reported_once_beside_the_other_errors(start_cluster):
    cluster = start_cluster(2)
    svc = cluster.connect()
    other = svc.worker("worker-1")
    stream = other.stream()
    stream.dequeue(other.queue("empty"))
    fail_on(svc.stream())
    cluster["worker-1"].kill()
    with pytest.raises(execsvc.UnavailableError) as raised:
        svc.sync()
    kinds = [type(error) for error in raised.value.errors]
    assert kinds == [execsvc.UnavailableError, execsvc.InvalidArgumentError]
    assert raised.value.errors[0].outcome_unknown
    svc.sync()


async def test_sync_combines_errors_on_the_async_face(cluster):
    async with execsvc.aconnect(cluster.leader.tcp) as svc:
        fail_on(svc.stream())
        fail_on((await svc.worker("worker-1")).stream())
        with pytest.raises(execsvc.InvalidArgumentError, match="2 streams failed"):
            await svc.sync()
        await svc.sync()
