"""What holds on a plain connection holds under TLS."""

import contextlib
import os
import signal
import socket

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.gates import new_queue
from support.interrupts import run_under_fire
from support.processes import Child
from support.waiting import blocked, in_background, wait_for_stats
from wire.tiny_client import TinyClient, frame, octets

# Around the sizes of a record, an inline body, a read, a write and a chunk.
SIZES = [1, 2**14 - 30, 2**14, 2**15 + 1, 120 * 2**10, 2**18 + 1, 2**20 + 1, 24 * 2**20 + 5]


def noise(size):
    return np.frombuffer(np.random.default_rng(size).bytes(size), np.uint8)


@pytest.mark.slow
def test_items_of_every_size_arrive_whole(tls_daemon, certificates):
    # With no pings, which would shake loose any bytes that the poller had missed.
    with execsvc.connect(tls_daemon.tcp, tls_ca=certificates.ca, keep_alive=None) as svc:
        q = new_queue(svc)
        for size in SIZES:
            q.enqueue(noise(size), timeout=20)
            assert np.array_equal(q.dequeue(timeout=20), noise(size))


@on_both_loops
async def test_the_async_client_moves_items_both_ways_at_once(loop, tls_daemon, certificates, name):
    async with execsvc.aconnect(tls_daemon.tcp, tls_ca=certificates.ca) as svc:
        q = await svc.queue(name, capacity=2)

        async def produce():
            for size in SIZES:
                await q.enqueue(noise(size))

        async def consume():
            for size in SIZES:
                assert np.array_equal(await q.dequeue(), noise(size))

        await loop.together(produce(), consume())


def test_threads_share_a_client(svc):
    def echo(number):
        q = new_queue(svc)
        for size in SIZES[:-1] * 3:
            q.enqueue(item := noise(size + number))
            assert np.array_equal(q.dequeue(), item)

    others = [in_background(echo, number) for number in range(1, 5)]
    echo(0)
    for other in others:
        other.result()


@pytest.mark.sampled
@pytest.mark.parametrize(("size", "count"), [(1, 600), (20_000, 100)])
@pytest.mark.parametrize("kind", ["dequeue", "get"])
@pytest.mark.slow
def test_interrupted_takes_lose_and_double_nothing(
    svc, certificates, monkeypatch, kind, size, count
):
    monkeypatch.setenv("EXECSVC_TLS_CA", certificates.ca)
    q = new_queue(svc, capacity=count)
    q.enqueue_batch(np.arange(count).repeat(size).reshape(count, size))
    q.close()
    assert run_under_fire(svc, q, kind, size, count) == list(range(count))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "size", "count"), [("put", 1, 600), ("enqueue", 50_000, 150)])
def test_interrupted_puts_are_whole_or_absent(svc, certificates, monkeypatch, kind, size, count):
    monkeypatch.setenv("EXECSVC_TLS_CA", certificates.ca)
    q = new_queue(svc, capacity=count)
    returned = run_under_fire(svc, q, kind, size, count)
    q.close()
    items = list(q)
    assert all(np.array_equal(item, np.full(size, item[0])) for item in items)
    stored = [int(item[0]) for item in items]
    assert stored == sorted(set(stored))
    assert set(returned) <= set(stored)


@pytest.mark.parametrize("size", [10, 2**20])
def test_a_put_that_returned_survives_its_process(svc, size):
    def put_and_die(q, size):
        writer = q.writer()
        for number in range(20):
            writer.put(np.full(size, number, np.uint8))
        os.kill(os.getpid(), signal.SIGKILL)

    q = new_queue(svc)
    with Child(put_and_die, q, size):
        assert [q.dequeue(timeout=20)[-1] for _ in range(20)] == list(range(20))


def test_a_transfer_abandoned_on_a_full_socket_leaves_the_connection_usable(svc, tls_daemon):
    q = new_queue(svc)
    os.kill(tls_daemon.pid, signal.SIGSTOP)
    try:
        with pytest.raises((execsvc.DeadlineExceededError, execsvc.UnavailableError)):
            q.enqueue(np.zeros(64 * 2**20, np.uint8), timeout=0.2)
    finally:
        os.kill(tls_daemon.pid, signal.SIGCONT)
    q.enqueue(noise(2**20))
    assert np.array_equal(q.dequeue(), noise(2**20))


@pytest.mark.slow
def test_a_slow_reader_gets_everything_and_a_dead_one_gives_it_back(svc):
    def take_one(q):
        reader = q.reader()
        print(reader.get().sum())
        input()

    q = new_queue(svc)
    with Child(take_one, q) as child:
        wait_for_stats(q, waiting_dequeues=1)
        child.freeze()
        for _ in range(2):
            q.enqueue(np.ones(16 * 2**20, np.uint8))
        child.thaw()
        child.expect(str(16 * 2**20))
    assert q.dequeue(timeout=20).sum() == 16 * 2**20


def test_a_forked_child_connects_anew_and_spares_its_parent(svc):
    def fork_and_use(q):
        q.enqueue("before")
        if not (pid := os.fork()):
            q.enqueue("child")
            q.stats()
            os._exit(0)
        os.waitpid(pid, 0)
        print(q.dequeue(), q.dequeue())

    with Child(fork_and_use, new_queue(svc)) as child:
        child.expect("before child")
        child.finish()


@pytest.mark.slow
def test_a_killed_daemon_fails_waiting_calls_and_the_next_one_is_reached(
    start_daemon, certificates
):
    daemon = start_daemon(*certificates.daemon_flags())
    with execsvc.connect(daemon.tcp, tls_ca=certificates.ca) as svc:
        q = new_queue(svc)
        waiting = blocked(q, q.dequeue)
        daemon.restart()
        assert isinstance(waiting.exception(), execsvc.UnavailableError)
        assert svc.queues() == []


def test_messages_that_arrive_with_the_end_of_tls_are_served(svc, tls_daemon, certificates, name):
    q, peer = svc.queue(name), TinyClient(tls_daemon.tcp.removeprefix("tls://"))
    peer.socket = certificates.client_context().wrap_socket(
        peer.socket, server_hostname="127.0.0.1"
    )
    with contextlib.closing(peer):
        peer.greet()
        queue = peer.call("queue.open", name, False)["id"]
        writer = peer.open_session("writer.open", queue, 1000, 2**20)
        if hasattr(socket, "TCP_CORK"):  # So that the daemon gets it all in one read.
            peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        puts = [frame("put", writer, *octets(bytes(1 + each % 2))) for each in range(200)]
        peer.socket.sendall(b"".join(puts))
        with contextlib.suppress(OSError):
            peer.socket.unwrap()

    wait_for_stats(q, size=200)
