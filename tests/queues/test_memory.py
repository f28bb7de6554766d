"""Memory stays within its limits, and is given back."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import PATIENCE, blocked, eventually, wait_for_stats

MIB = 2**20


def filled(nbytes, value=1):
    return np.full(nbytes, value, np.uint8)


def bytes_in_use(svc):
    stats = svc.stats()
    return stats["memory"]["used"] + stats["shared_memory"]["used"]


def peak_resident_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def mapped_memfds(pid):
    """Return the inodes of the shared memory that a process maps."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in maps if "memfd:" in line}


def test_large_items_use_shared_memory_only_where_it_can_be_had(start_daemon):
    daemon = start_daemon()
    for target, options, shared in [
        (daemon.tcp, {}, False),
        (daemon.unix, {"shared_memory": False}, False),
        (daemon.unix, {}, True),
    ]:
        with execsvc.connect(target, **options) as svc:
            q = svc.queue("q")
            q.enqueue(filled(MIB))
            stats = svc.stats()
            assert (stats["shared_memory"]["used"] >= MIB) == shared
            assert (stats["memory"]["used"] >= MIB) != shared
            q.delete()


def test_items_cross_between_shared_memory_and_sockets(daemon, name):
    array = np.arange(MIB)
    with execsvc.connect(daemon.unix) as near, execsvc.connect(daemon.tcp) as far:
        for sender, receiver in [(near, far), (far, near)]:
            sender.queue(name).enqueue(array)
            assert np.array_equal(receiver.queue(name).dequeue(), array)


@pytest.mark.slow
def test_endless_writer_blocks_on_an_unread_queue_with_memory_bounded(start_daemon, address_of):
    def produce(q):
        writer = q.writer()
        print("ready")
        input()
        for number in itertools.count():
            try:
                writer.put(np.full(2**20, number, np.uint8), timeout=0.3 if number >= 8 else None)
            except execsvc.DeadlineExceededError:
                print(number)
                input()

    daemon = start_daemon()
    with execsvc.connect(address_of(daemon)) as svc:
        q = svc.queue("q", max_bytes=8 * MIB)
        with Child(produce, q) as producer:
            producer.expect("ready")
            before = {pid: peak_resident_bytes(pid) for pid in (producer.pid, daemon.pid)}
            producer.tell()
            count = int(producer.line())
            wait_for_stats(q, size=8, bytes=8 * MIB)
            assert bytes_in_use(svc) <= 24 * MIB
            assert all(peak_resident_bytes(pid) - peak < 32 * MIB for pid, peak in before.items())
            assert [q.dequeue(timeout=10)[-1] for _ in range(count)] == list(range(count))
            assert q.size() == 0


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0, 16 * MIB])
def test_socket_carries_what_shared_memory_cannot_hold(start_daemon, limit):
    with execsvc.connect(start_daemon("--max-shared-memory", limit).unix) as svc:
        q = svc.queue("q")
        sizes = [32 * MIB, *[5 * MIB] * 5]
        with q.writer() as writer:
            for number, size in enumerate(sizes):
                if number % 2 == 0:
                    writer.put(filled(size, number))
                    continue
                with writer.reserve(execsvc.Spec("uint8", (size,))) as array:
                    array[:] = number
        assert svc.stats()["shared_memory"]["resident"] <= limit
        kept = [q.dequeue() for _ in sizes]
    assert [(len(a), a.min(), a.max()) for a in kept] == [(s, n, n) for n, s in enumerate(sizes)]


@pytest.mark.sampled
def test_item_that_can_never_fit_the_daemon_is_refused_at_once(start_daemon, address_of):
    daemon = start_daemon(
        "--max-client-memory=1GiB", "--max-memory", "4MiB", "--max-shared-memory", "4MiB"
    )
    with execsvc.connect(address_of(daemon)) as svc:
        q = svc.queue("q", capacity=1)
        q.enqueue("fills the queue")
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"):
            q.enqueue(filled(8 * MIB), timeout=10)
        with (
            pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"),
            q.writer() as writer,
            writer.reserve(execsvc.Spec("uint8", (8 * MIB,))),
        ):
            pass
        assert (q.dequeue(), q.size()) == ("fills the queue", 0)


@pytest.mark.slow
@pytest.mark.parametrize("nbytes", [20_000, MIB])
def test_full_daemon_refuses_items_loses_none_and_recovers(start_daemon, address_of, nbytes):
    daemon = start_daemon(
        "--max-client-memory=1GiB", "--max-memory", "4MiB", "--max-shared-memory", "2MiB"
    )
    with execsvc.connect(address_of(daemon)) as svc:
        q = svc.queue("q")
        with pytest.raises(execsvc.ResourceExhaustedError) as caught, q.writer() as writer:
            for number in range(1000):
                writer.put(np.full(nbytes // 8, number))
        assert "max_memory" in str(caught.value)
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"):
            q.enqueue(filled(3 * MIB))
        assert svc.stats()["memory"]["used"] <= 4 * MIB
        count = caught.value.enqueued
        assert q.size() == count > 0
        assert [q.dequeue()[-1] for _ in range(count)] == list(range(count))
        q.enqueue(filled(3 * MIB))


@pytest.mark.slow
def test_every_way_that_an_item_can_go_gives_its_memory_back(start_daemon, address_of):
    daemon = start_daemon()
    with execsvc.connect(address_of(daemon)) as svc:
        for nbytes in (100, MIB):
            batch = filled((6, nbytes))
            q = svc.queue("q", capacity=6)
            q.enqueue_batch(batch)
            with pytest.raises(execsvc.DeadlineExceededError):
                q.enqueue_batch(batch, timeout=0)
            refused = blocked(q, q.enqueue, batch[0])
            q.close(cancel_pending_enqueues=True)
            assert type(refused.exception()) is execsvc.QueueClosedError
            q.dequeue()
            q.dequeue_batch(2)
            with q.reader(prefetch=4) as reader:
                reader.get()
            assert bytes_in_use(svc) >= 2 * nbytes
            q.delete()
        # The client stays connected, and idle.
        eventually(lambda: bytes_in_use(svc) == 0, describe=svc.stats)


@pytest.mark.slow
def test_pages_of_a_drained_burst_go_back_to_the_system(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue("q")
        for _ in range(16):
            q.enqueue(filled(MIB))
        assert svc.stats()["shared_memory"]["resident"] >= 16 * MIB
        q.close()
        assert sum(1 for _ in q) == 16
    with execsvc.connect(daemon.tcp) as svc:
        eventually(lambda: svc.stats()["shared_memory"]["resident"] == 0, describe=svc.stats)


@pytest.mark.slow
@pytest.mark.parametrize("rounds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_crashes_leave_no_shared_memory_and_spare_another_daemon(
    daemon, name, start_daemon, rounds
):
    def pass_items_for_ever(q):
        with q.writer() as writer, q.reader() as reader:
            while True:
                writer.put(np.ones(2**20))
                reader.get()

    files = set(os.listdir("/dev/shm"))
    victim = start_daemon()
    with execsvc.connect(daemon.unix) as bystander, execsvc.connect(victim.unix) as svc:
        bystander.queue(name).enqueue(np.arange(MIB))
        for _ in range(rounds):
            memory = mapped_memfds(victim.pid)
            q = svc.queue("q")
            with Child(pass_items_for_ever, q):
                eventually(lambda q=q: q.stats()["dequeued"] > 3)
                assert memory & mapped_memfds("self")
                victim.kill()
            with pytest.raises(execsvc.UnavailableError):
                svc.ping()
            victim.restart()
            assert svc.stats()["shared_memory"]["resident"] == 0
            eventually(lambda memory=memory: not memory & mapped_memfds("self"))
        assert np.array_equal(bystander.queue(name).dequeue(), np.arange(MIB))
    assert not [file for file in set(os.listdir("/dev/shm")) - files if "execsvc" in file]


def test_a_writer_fits_a_small_daemon_though_its_process_is_still_connecting(start_daemon):
    def write(q):
        with q.writer() as writer:
            for _ in range(2000):
                writer.put(np.ones(20_000, np.uint8))

    small = start_daemon("--max-memory", "12MiB", "--max-shared-memory", "0")
    with execsvc.connect(small.unix) as svc:
        q = svc.queue("q", max_bytes="5MiB")
        with Child(write, q) as child:
            eventually(lambda: q.stats()["waiting_enqueues"] or child.process.poll() is not None)
            for _ in range(2000):
                assert svc.stats()["memory"]["used"] < 8 * MIB
                q.dequeue(timeout=PATIENCE)
            child.finish()
