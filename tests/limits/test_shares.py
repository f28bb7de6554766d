"""One client cannot take the memory that the others need."""

import contextlib
import os

import numpy as np
import pytest

import execsvc
from execsvc import ResourceExhaustedError
from support.gates import Gate
from support.processes import Child
from support.waiting import eventually
from wire.tiny_client import TinyClient

MIB = 2**20


def filled(value=1, nbytes=MIB):
    return np.full(nbytes, value, "uint8")


def hoard_handles(svc):
    s, held = svc.stream(), []
    while True:
        held.append(s.run("zeros", shape=(MIB,), dtype="uint8"))
        s.sync()


def hoard_items(svc):
    while True:
        svc.queue("hoard").enqueue(filled())


def hoard_waiting_nodes(svc):
    s = svc.stream(in_flight=2**20)
    gate = Gate(svc, s)
    for _ in range(20_000):
        last = gate.node + 1
    last.result()


def hoard_ids(svc):
    q = svc.queue("ids", dedupe_window=10**9, capacity=10**6)
    for start in range(0, 10**6, 2000):
        q.enqueue_batch(np.zeros(2000), ids=list(range(start, start + 2000)))
        q.dequeue_batch(2000)


@pytest.mark.sampled
@pytest.mark.parametrize("hoard", [hoard_handles, hoard_items, hoard_waiting_nodes, hoard_ids])
def test_a_greedy_client_leaves_a_quarter_of_the_memory(start_daemon, hoard):
    daemon = start_daemon("--max-memory=16MiB", "--max-shared-memory=0")
    with execsvc.connect(daemon.unix) as greedy, execsvc.connect(daemon.unix) as other:
        with pytest.raises(ResourceExhaustedError, match="max_client_memory") as refused:
            hoard(greedy)

        other.queue("q").enqueue(filled(7, 3 * MIB))
        assert (other.queue("q").dequeue() == 7).all()
        del refused  # Its traceback has kept the hoard.


@pytest.mark.slow
def test_a_private_daemons_owner_may_use_all_of_it():
    with execsvc.connect("local", max_memory="16MiB", max_shared_memory=0) as svc:
        svc.queue("q").enqueue(filled(nbytes=15 * MIB))

        with pytest.raises(ResourceExhaustedError, match="the daemon's max_memory"):
            svc.queue("q").enqueue(filled(nbytes=2 * MIB))


@pytest.mark.slow
def test_a_writer_past_its_shared_memory_goes_on_through_the_socket(start_daemon):
    daemon = start_daemon("--max-shared-memory=32MiB", "--max-client-shared-memory=4MiB")
    with execsvc.connect(daemon.unix) as greedy, execsvc.connect(daemon.unix) as other:
        for number in range(12):
            greedy.queue("q").enqueue(filled(number))
        stats = other.stats()
        assert stats["shared_memory"]["used"] <= 4 * MIB
        assert stats["memory"]["used"] >= 8 * MIB

        other.queue("own").enqueue(filled())
        assert other.stats()["shared_memory"]["used"] > stats["shared_memory"]["used"]
        assert [other.queue("q").dequeue()[-1] for _ in range(12)] == list(range(12))


@pytest.mark.slow
def test_a_reader_that_keeps_everything_gets_copies_past_its_share(start_daemon):
    daemon = start_daemon("--max-shared-memory=32MiB", "--max-client-shared-memory=4MiB")
    with execsvc.connect(daemon.unix) as hoarder:
        kept = []
        for number in range(12):
            with execsvc.connect(daemon.unix) as writer:
                writer.queue("q").enqueue(filled(number))
            kept.append(hoarder.queue("q").dequeue())

        eventually(lambda: 0 < hoarder.stats()["shared_memory"]["used"] <= 4 * MIB)
        assert [each[-1] for each in kept] == list(range(12))


def put_and_crash(q):
    try:
        with q.writer() as writer:
            for _ in range(2):
                writer.put(np.ones(2**20, "uint8"))
            print("put")
            os._exit(1)
    except execsvc.ResourceExhaustedError as error:
        print(error)


@pytest.mark.slow
def test_a_producer_that_crashes_in_a_loop_cannot_fill_the_daemon(start_daemon):
    with execsvc.connect(start_daemon("--max-memory=24MiB").unix) as svc:
        q, said = svc.queue("q", capacity=1), []
        q.enqueue("first")
        for _ in range(3):
            with Child(put_and_crash, q) as producer:
                said.append(producer.line())
            eventually(lambda: svc.stats()["clients"] == 1)

        assert said[:2] == ["put", "put"]
        assert "writers that have gone" in said[2] and "max_memory" in said[2]
        assert q.dequeue() == "first"
        assert [q.dequeue().nbytes for _ in range(4)] == [MIB] * 4
        with q.writer() as writer:
            writer.put("again")


@pytest.mark.slow
def test_however_many_clients_of_inference_there_are_queues_keep_some_memory(start_daemon):
    secrets = {"EXECSVC_AUTH": "full", "EXECSVC_INFERENCE_AUTH": "inference"}
    daemon = start_daemon("--max-memory=16MiB", "--max-streams=4", env=secrets)
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            peer = stack.enter_context(contextlib.closing(TinyClient(daemon.tcp)))
            peer.greet("inference")
            peer.send("stream.open", 1000, 1, 1, None)
            for transfer in range(8):
                peer.send("transfer", transfer, MIB)
            peer.call("ping")
        svc = stack.enter_context(execsvc.connect(daemon.tcp, auth="full"))

        assert svc.stats()["memory"]["used"] == 14 * MIB
        svc.queue("q").enqueue(filled())
        assert svc.stream().run("add", 1, 2).result() == 3


@pytest.mark.slow
@pytest.mark.parametrize("way", ["unix", "tcp"])
def test_a_huge_layout_counts_beside_its_body(start_daemon, way):
    with execsvc.connect(getattr(start_daemon("--max-memory=8MiB"), way)) as svc:
        q = svc.queue("q")
        with pytest.raises(ResourceExhaustedError, match="max_memory"):
            for number in range(10):
                q.enqueue({str(number).ljust(900_000): filled(nbytes=40_000)})
