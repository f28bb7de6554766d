"""Pipes between durable queues, while their daemons and the link between them die."""

import contextlib
import random
import sqlite3
import types

import numpy as np
import pytest

import execsvc
from scripts.faults.proxy import Proxy
from support.clusters import ClusterProcesses
from support.pipes import put
from support.waiting import PATIENCE, eventually, wait_for_stats

pytestmark = pytest.mark.slow

FROM, TO = "worker-0", "worker-1"


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Daemons reach the second through a proxy, and their clients directly."""
    folder = tmp_path_factory.mktemp("pipes")
    proxy = Proxy([TO], folder / "proxy.log")
    try:
        with ClusterProcesses() as cluster:
            cluster.add("--data-dir", folder / FROM)
            second = cluster.add("--data-dir", folder / TO, "--advertise", proxy.targets[TO])
            proxy.lead_to(port := int(second.tcp.rpartition(":")[2]))
            here, there = cluster.connect(FROM), cluster.connect(TO)
            yield types.SimpleNamespace(
                cluster=cluster, proxy=proxy, port=port, here=here, there=there
            )
    finally:
        proxy.close()


def restart(two, worker):
    if worker == TO:
        two.proxy.lead_to(None)
    two.cluster.restart(worker)
    if worker == TO:
        two.proxy.lead_to(two.port)
    eventually(lambda: answers(two.here if worker == FROM else two.there))


def answers(svc):
    try:
        return svc.stats()
    except execsvc.UnavailableError:
        return False


def cut_off(two):
    two.proxy.lead_to(None)
    two.proxy.cut(TO)


def drained(queue):
    return [queue.dequeue(timeout=0) for _ in range(queue.stats()["size"])]


def leave_in_doubt(two, name, **settings):
    """Item 0 is moved. Of the next three, the sink has one, and the source does not know."""
    source = two.here.queue(name, durable=True, **settings)
    sink = two.there.queue(name, durable=True, capacity=3, dedupe_window=0)
    sink.enqueue(-1)
    put(source, range(10))
    pipe = two.here.pipe(name, source=source, sink=sink)
    wait_for_stats(sink, size=3, waiting_enqueues=1)
    assert pipe.stats()["forwarded"] == 1
    cut_off(two)
    eventually(lambda: TO in (pipe.stats()["waiting_for"] or ""))
    return source, sink, pipe


@pytest.mark.parametrize("victims", [(), (FROM,), (TO,), (TO, FROM)], ids=str)
def test_a_batch_that_got_halfway_is_neither_lost_nor_doubled(two, name, victims):
    source, sink, pipe = leave_in_doubt(two, name, max_attempts=1)
    for worker in victims:
        restart(two, worker)
    two.proxy.lead_to(two.port)
    source.close()
    assert [sink.dequeue(timeout=PATIENCE) for _ in range(11)] == list(range(-1, 10))
    pipe.wait(timeout=PATIENCE)
    with pytest.raises(execsvc.QueueClosedError):
        sink.dequeue(timeout=0)


def test_after_a_restart_other_consumers_do_not_get_items_in_doubt(two, name):
    source, sink, pipe = leave_in_doubt(two, name)
    restart(two, FROM)
    assert drained(source) == list(range(4, 10))
    source.close()
    two.proxy.lead_to(two.port)
    assert [sink.dequeue(timeout=PATIENCE) for _ in range(5)] == [-1, 0, 1, 2, 3]
    pipe.wait(timeout=PATIENCE)
    assert sink.stats()["size"] == 0


def test_a_pipe_that_is_cut_off_can_be_cancelled_and_loses_nothing(two, name):
    source, sink, pipe = leave_in_doubt(two, name)
    pipe.cancel(timeout=PATIENCE)
    two.cluster[FROM].wait_for_log("3 items go back")
    restart(two, FROM)
    two.proxy.lead_to(two.port)
    assert name not in two.here.pipes()
    assert (drained(sink), drained(source)) == ([-1, 0, 1], list(range(1, 10)))


def test_a_folder_gets_a_newer_format_only_once_such_a_pipe_has_used_it(start_cluster, tmp_path):
    def version(worker):
        with contextlib.closing(sqlite3.connect(tmp_path / worker / "queues.db")) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    cluster = start_cluster(0)
    for worker in (FROM, TO):
        cluster.add("--data-dir", tmp_path / worker)
    source, sink = (cluster.connect(each).queue("q", durable=True) for each in (FROM, TO))
    source.enqueue(0)
    assert (version(FROM), version(TO)) == (1, 1)
    cluster.connect(FROM).pipe("pipe", source=source, sink=sink)
    assert sink.dequeue(timeout=PATIENCE) == 0
    assert (version(FROM), version(TO)) == (2, 2)


def test_a_pipe_to_a_frozen_worker_can_be_cancelled(start_cluster):
    cluster = start_cluster(2, "--keep-alive", "600")
    source = cluster.connect(FROM).queue("source")
    sink = cluster.connect(TO).queue("sink", capacity=1)
    put(source, range(3))
    pipe = cluster.connect(FROM).pipe("pipe", source=source, sink=sink)
    wait_for_stats(sink, waiting_enqueues=1)
    cluster.freeze(TO)
    try:
        pipe.cancel(timeout=PATIENCE / 2)
    finally:
        cluster.thaw(TO)
    assert [source.dequeue(timeout=0) for _ in range(source.size())] == [1, 2]


def test_the_end_of_the_source_reaches_a_sink_that_was_away(two, name):
    source, sink = (svc.queue(name, durable=True) for svc in (two.here, two.there))
    pipe = two.here.pipe(name, source=source, sink=sink)
    cut_off(two)
    source.close()
    eventually(lambda: pipe.stats()["waiting_for"])
    assert pipe.stats()["state"] == "running"
    restart(two, FROM)
    two.proxy.lead_to(two.port)
    pipe.wait(timeout=PATIENCE)
    assert sink.stats()["closed"]


@pytest.mark.parametrize("worker", [FROM, TO])
def test_a_daemon_stops_in_good_order_under_a_pipe_that_waits_for_room(two, name, worker):
    source = two.here.queue(name, durable=True)
    sink = two.there.queue(name, durable=True, capacity=2)
    put(source, range(10))
    two.here.pipe(name, source=source, sink=sink)
    wait_for_stats(sink, waiting_enqueues=1)
    assert two.cluster[worker].stop() == 0
    assert "ran out" not in two.cluster[worker].log
    restart(two, worker)
    assert [sink.dequeue(timeout=PATIENCE) for _ in range(10)] == list(range(10))


def test_a_sink_that_a_restart_has_lost_stops_the_pipe(two, name):
    source, sink = two.here.queue(name, durable=True), two.there.queue(name)
    pipe = two.here.pipe(name, source=source, sink=sink)
    restart(two, TO)
    remade = two.there.queue(name)
    put(source, range(3))
    source.close()
    with pytest.raises(execsvc.NotFoundError, match=TO):
        pipe.wait(timeout=PATIENCE)
    two.here.pipe(name, source=source, sink=remade).wait(timeout=PATIENCE)
    assert drained(remade) == [0, 1, 2]


def test_everything_arrives_once_and_in_order_through_faults_in_full_flow(two, name):
    count, chance = 12_000, random.Random(8)
    source = two.here.queue(name, durable=True, capacity=count)
    sink = two.there.queue(name, durable=True, capacity=700)
    put(source, (np.full(8 if n % 50 else 5000, n) for n in range(count)))
    source.close()
    two.here.pipe(name, source=source, sink=sink)
    faults = [
        lambda: restart(two, FROM),
        lambda: restart(two, TO),
        *[lambda: two.proxy.cut(TO)] * 3,
    ]
    got = []
    for fault in chance.sample(faults * 2, 10):
        for _ in range(3):
            with sink.lease_batch(chance.randint(1, 600), within=0, timeout=PATIENCE) as leases:
                got += [each.item[0] for each in leases]
        fault()
    with sink.reader() as reader:
        got += [each[0] for each in reader]
    assert got == list(range(count))
