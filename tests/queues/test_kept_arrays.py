"""A dequeued array stays valid for as long as it is referenced, in any process."""

import os
import signal
import sys

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import eventually, wait_for_stats

LENGTH = 200_000
KEPT = 255


def churn(svc, rounds=20):
    """Overwrite any shared memory that is free for items of this size."""
    q = svc.queue("churn")
    for _ in range(rounds):
        q.enqueue(np.zeros(LENGTH, np.uint8))
    q.delete()


def shared_memory_used(svc):
    return svc.stats()["shared_memory"]["used"]


def receive(q):
    q.enqueue(np.full(LENGTH, KEPT, np.uint8))
    return q.dequeue()


def assert_intact_and_writable(array):
    assert (array == KEPT).all()
    array[:] = 1


def test_slice_keeps_its_values_through_later_items_delete_and_close(svc, target, name):
    with execsvc.connect(target) as client:
        q = client.queue(name)
        kept = receive(q)[1000:2000]
        for number in range(100):
            q.enqueue(np.full(LENGTH, number, np.uint8))
            q.dequeue()
        assert (kept == KEPT).all()
        q.delete()
        churn(client)
        assert (kept == KEPT).all()
        clients = svc.stats()["clients"]
    eventually(lambda: svc.stats()["clients"] < clients)
    churn(svc)
    assert_intact_and_writable(kept)


def test_kept_arrays_do_not_count_against_the_bounds(svc, name):
    q = svc.queue(name, capacity=1, max_bytes=LENGTH)
    kept = []
    for number in range(20):
        q.enqueue(np.full(LENGTH, number, np.uint8), timeout=0)
        kept.append(q.dequeue())
    assert [(array.min(), array.max()) for array in kept] == [(n, n) for n in range(20)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", pytest.param("stop", marks=pytest.mark.slow)])
def test_array_outlives_its_daemon_and_a_reconnection(start_daemon, address_of, ending):
    daemon = start_daemon()
    with execsvc.connect(address_of(daemon)) as svc:
        q = svc.queue("q")
        kept = receive(q)
        getattr(daemon, ending)()
        with pytest.raises(execsvc.UnavailableError):
            q.size()
        daemon.restart()
        with pytest.raises(execsvc.NotFoundError):
            q.size()
        churn(svc)
    assert_intact_and_writable(kept)


@pytest.mark.slow
def test_closed_clients_memory_is_freed_when_its_last_array_goes(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as watcher:
        with execsvc.connect(daemon.unix) as svc:
            kept = receive(svc.queue("q"))
        wait_for_stats(watcher, clients=1)
        assert shared_memory_used(watcher) >= LENGTH
        del kept
        eventually(lambda: shared_memory_used(watcher) == 0, describe=watcher.stats)


@pytest.mark.slow
def test_one_array_kept_past_close_does_not_hold_the_memory_of_those_dropped(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as watcher:
        with execsvc.connect(daemon.unix) as svc:
            kept = [receive(svc.queue("q")) for _ in range(30)]
            del kept[1:]
        eventually(lambda: shared_memory_used(watcher) < 5 * LENGTH, 5, describe=watcher.stats)
        assert_intact_and_writable(kept[0])


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["drops it", "closes", "exits", "is killed"])
def test_forked_child_keeps_an_array_whatever_its_parent_does(start_daemon, parent):
    def fork_with_an_array(target, parent):
        svc = execsvc.connect(target)
        kept = svc.queue("q").dequeue()
        if os.fork() == 0:
            input()
            print(kept.min(), kept.max())
            os._exit(0)
        del kept
        svc.close() if parent == "closes" else svc.ping()
        print("dropped")
        if parent != "exits":
            signal.pause()

    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        svc.queue("q").enqueue(np.full(LENGTH, KEPT, np.uint8))
    with execsvc.connect(daemon.unix) as svc, Child(fork_with_an_array, daemon.unix, parent) as app:
        app.expect("dropped")
        if parent == "is killed":
            app.kill()
        if parent == "exits":
            app.finish()
        wait_for_stats(svc, clients=2 if parent == "drops it" else 1)
        with execsvc.connect(daemon.unix) as other:
            churn(other)
        app.tell()
        app.expect(f"{KEPT} {KEPT}")
        eventually(lambda: shared_memory_used(svc) == 0, describe=svc.stats)


def test_forked_child_that_drops_an_array_leaves_it_to_its_parent(daemon, name):
    def fork_with_an_array(q):
        kept = q.dequeue()
        if os.fork() == 0:
            del kept
            q.size()
            sys.exit()
        os.wait()
        q.size()
        print("reaped")
        input()
        print(kept.min(), kept.max())

    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue(name)
        q.enqueue(np.full(LENGTH, KEPT, np.uint8))
        with Child(fork_with_an_array, q) as app:
            app.expect("reaped")
            churn(svc)
            app.tell()
            app.expect(f"{KEPT} {KEPT}")


@pytest.mark.slow
def test_thousands_of_kept_arrays_take_no_descriptors(svc, name):
    def keep_all(q):
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        with q.reader() as reader:
            kept = [reader.get()]
            before = len(os.listdir("/proc/self/fd"))
            kept += reader
            print(len(os.listdir("/proc/self/fd")) - before)
        print(len(kept), all(array[0] == array[-1] == n for n, array in enumerate(kept)))

    q = svc.queue(name, capacity=64)
    with Child(keep_all, q) as consumer:
        with q.writer() as writer:
            for number in range(5000):
                writer.put(np.full(5000 if number % 4 == 0 else 5, number), timeout=20)
        q.close()
        assert consumer.remaining_lines() == ["0", "5000 True"], consumer.stderr
