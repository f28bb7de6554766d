"""Frozen clients, workers and leaders.

The side that must notice has a short keep-alive time and every other an hour, so a test passes
only if the right one does.
"""

import numpy as np
import pytest

import execsvc
from support.clusters import receiving, wait_for_view, waiters, waiting
from support.processes import Child
from support.waiting import PATIENCE, eventually, in_background

pytestmark = pytest.mark.slow

SHORT, LONG = ("--keep-alive", "2"), ("--keep-alive", "1h")


def test_what_a_silent_remote_client_held_is_freed(cluster, name):
    def hold(target, name):
        svc = execsvc.connect(target, keep_alive=2)
        held = svc.queue(name).lease(3600), svc.stream().tensor(np.zeros(2**20))
        held[1].result()
        receive = svc.stream().recv(name)
        print("holding")
        svc.barrier(name, 3, party="sleeper")
        return receive

    leader, worker = (execsvc.connect(cluster[each].tcp) for each in ("worker-0", "worker-1"))
    with leader, worker:
        queue = worker.queue(name)
        queue.enqueue("job")
        barrier = waiting(leader, leader.barrier, name, 3)
        parties, receives, memory = waiters(leader), waiters(worker), worker.stats()["memory"]
        with Child(hold, cluster["worker-1"].tcp, name) as child:
            child.expect("holding")
            eventually(lambda: waiters(leader) > parties and waiters(worker) > receives)
            child.freeze()
            with pytest.raises(execsvc.AbortedError, match="sleeper died"):
                barrier.result()
            assert queue.dequeue(timeout=PATIENCE) == "job"
            assert waiters(worker) == receives
            eventually(lambda: worker.stats()["memory"]["used"] < memory["used"] + 2**20)


@pytest.mark.parametrize("door", ["tcp", "unix"])
def test_a_frozen_worker_is_lost_and_comes_back_as_itself(start_cluster, start_daemon, door):
    cluster = start_cluster(1, *SHORT)
    joins = ("--name", "worker-1", "--join", getattr(cluster.leader, door))
    cluster.daemons["worker-1"] = start_daemon(*joins, *LONG)
    leader = cluster.connect()
    leader.worker("worker-1", timeout=PATIENCE)
    before = leader.cluster_view()
    leader.stream().send("kept", "k", to="worker-1").result()
    receive = receiving(leader, "k", source="worker-1")
    barrier = waiting(leader, leader.barrier, "b", ["worker-0", "worker-1"])

    cluster.freeze("worker-1")
    send = leader.stream().send(np.zeros(2**22), "large", to="worker-1")
    abort = in_background(leader.abort_step, 1)
    with pytest.raises(execsvc.DeadlineExceededError):
        leader.stream().send(1, "hasty", to="worker-1", timeout=0.05).result()
    assert leader.check_alive("worker-1") is False
    for each in (receive, in_background(send.result), abort):
        with pytest.raises(execsvc.UnavailableError, match=r"'worker-1'.*frozen"):
            each.result()
    with pytest.raises(execsvc.AbortedError, match="worker-1 is gone"):
        barrier.result()
    assert leader.workers() == ["worker-0"]

    cluster.thaw("worker-1")
    after = wait_for_view(leader, lambda view: view.workers["worker-1"].alive)
    assert after.workers == before.workers
    assert cluster.connect("worker-1").stream().recv("k", source="worker-0").result() == "kept"


def test_a_worker_with_a_longer_keep_alive_than_its_leader_is_not_lost(start_cluster):
    cluster = start_cluster(1, *SHORT)
    cluster.add(*LONG)
    leader = cluster.connect()
    with pytest.raises(execsvc.DeadlineExceededError):
        leader.cluster_view(newer_than=leader.cluster_view().version, timeout=2.5)


@pytest.mark.parametrize("door", ["tcp", "unix"])
def test_a_frozen_leader_fails_the_calls_that_need_it(start_cluster, start_daemon, door):
    cluster = start_cluster(1, *LONG)
    joins = ("--name", "worker-1", "--join", getattr(cluster.leader, door))
    cluster.daemons["worker-1"] = start_daemon(*joins, *SHORT)
    leader, worker = cluster.connect(), cluster.connect("worker-1", keep_alive=None)
    worker.kv.set("key", b"1")
    get = waiting(leader, worker.kv.get, "never")

    cluster.freeze("worker-0")
    calls = [get, in_background(worker.barrier, "b", 2), in_background(worker.workers)]
    assert worker.check_alive("worker-0") is False
    for each in calls:
        with pytest.raises(execsvc.UnavailableError, match=r"the leader.*frozen"):
            each.result()
    with pytest.raises(execsvc.UnavailableError, match="is down"):
        in_background(worker.kv.get, "key").result()
    worker.queue("own").enqueue(1)

    cluster.thaw("worker-0")
    eventually(lambda: worker.stats()["cluster"]["connected"])
    assert worker.kv.get("key") == b"1"


def test_a_deadline_ends_a_call_to_a_frozen_leader_long_before_the_keep_alive(start_cluster):
    cluster = start_cluster(2, *LONG)
    worker = cluster.connect("worker-1")
    cluster.freeze("worker-0")
    with pytest.raises(execsvc.UnavailableError, match="gave no verdict") as caught:
        in_background(worker.kv.set, "key", b"", timeout=0.05).result()
    assert caught.value.outcome_unknown
    cluster.thaw("worker-0")


def test_a_daemon_that_stops_during_a_probe_does_not_call_the_worker_dead(start_cluster):
    cluster = start_cluster(2, *LONG)
    leader = cluster.connect()
    cluster.freeze("worker-1")
    try:
        probe = in_background(leader.check_alive, "worker-1", timeout=PATIENCE)
        eventually(lambda: "that worker has not answered" in str(leader.inspect()))
        cluster.leader.stop()
        assert isinstance(probe.exception(), execsvc.UnavailableError)
    finally:
        cluster.thaw("worker-1")


def test_a_deadline_ends_an_abort_however_many_workers_are_frozen(start_cluster):
    cluster, frozen = start_cluster(3, *LONG), ("worker-1", "worker-2")
    leader = cluster.connect()
    for name in frozen:
        cluster.freeze(name)
    try:
        with pytest.raises(execsvc.DeadlineExceededError):
            leader.abort_step(1, timeout=0.1)
    finally:
        for name in frozen:
            cluster.thaw(name)
    for name in frozen:  # They still hear of it.
        with pytest.raises(execsvc.AbortedError, match="step 1"):
            cluster.connect(name).stream().recv("k", step=1).result(timeout=PATIENCE)


@pytest.mark.parametrize("fate", ["replaced", "removed"])
def test_a_worker_that_wakes_to_find_its_place_gone_stops(start_cluster, fate):
    cluster = start_cluster(2, *SHORT)
    leader, sleeper = cluster.connect(), cluster["worker-1"]
    cluster.freeze("worker-1")
    cluster.daemons["sleeper"] = sleeper
    if fate == "replaced":
        cluster.add(name="worker-1")
    else:
        wait_for_view(leader, lambda view: not view.workers["worker-1"].alive)
        leader.update_cluster(remove="worker-1")
    before = leader.cluster_view()
    cluster.thaw("sleeper")
    assert sleeper.process.wait(PATIENCE) == (1 if fate == "replaced" else 0)
    sleeper.wait_for_log("named 'worker-1' already" if fate == "replaced" else "has removed this")
    assert leader.cluster_view().workers == before.workers
