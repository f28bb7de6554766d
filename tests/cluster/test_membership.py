"""Joining, leaving, restarting, and the view that records them."""

import itertools
import threading

import pytest

import execsvc
from support.clusters import receiving, wait_for_view, waiting
from support.waiting import PATIENCE, eventually, in_background

NAMES = ["worker-0", "worker-1", "worker-2"]


def test_every_worker_shows_the_same_view(cluster, three):
    view = three[1].cluster_view()
    assert isinstance(view, execsvc.ClusterView)
    assert [svc.cluster_view() for svc in three] == [view] * 3
    assert view.leader == "worker-0"
    assert [svc.name for svc in three] == three[2].workers() == NAMES
    for svc in three:
        expected = execsvc.Worker(svc.name, cluster[svc.name].tcp, svc.incarnation, True)
        assert view.workers[svc.name] == expected


def test_a_worker_is_a_client_like_any_other(cluster, three, name):
    other = three[1].worker("worker-2")
    other.queue(name).enqueue("hello")
    assert (other.pid, three[2].queue(name).dequeue()) == (cluster["worker-2"].pid, "hello")
    for timeout in (None, 0, 0.05):
        with pytest.raises(execsvc.NotFoundError, match=r"'nobody'.*worker-0, worker-1"):
            three[1].worker("nobody", timeout=timeout)


def test_check_alive_answers_with_a_bool(three):
    assert [three[1].check_alive(each, timeout=PATIENCE) for each in NAMES] == [True] * 3
    assert three[1].check_alive("nobody") is False


def test_waiting_for_a_later_view_times_out(three):
    version = three[1].cluster_view().version
    assert three[1].cluster_view(newer_than=version - 1).version == version
    with pytest.raises(execsvc.DeadlineExceededError):
        three[1].cluster_view(newer_than=version, timeout=0.05)


def test_bad_requests_about_members_change_nothing(three):
    svc, before = three[1], three[1].cluster_view()
    with pytest.raises(execsvc.InvalidArgumentError, match="is the leader"):
        svc.update_cluster(remove=["worker-2", "worker-0"])
    with pytest.raises(execsvc.NotFoundError, match="'nobody'"):
        svc.update_cluster(remove=["worker-2", "nobody"])
    for bad in (5, "no spaces", [None]):
        for call in (svc.worker, svc.check_alive, lambda bad: svc.update_cluster(remove=bad)):
            with pytest.raises(execsvc.InvalidArgumentError, match="worker's name"):
                call(bad)
    for bad in ("1", True, -1, 2**64):
        with pytest.raises(execsvc.InvalidArgumentError, match="newer_than"):
            svc.cluster_view(newer_than=bad)
    assert svc.cluster_view() == before


def test_calls_wait_for_a_leader_that_starts_after_its_worker(start_daemon, socket_folder):
    door = f"unix:{socket_folder}/leader.sock"
    early = start_daemon("--name", "early", "--join", door)
    early.wait_for_log("trying again")
    with execsvc.connect(early.tcp) as svc:
        workers = in_background(svc.workers)
        svc.queue("own").enqueue(1)
        assert svc.stats()["cluster"]["leader"] is None
        for timeout in (0, 0.05):
            with pytest.raises(execsvc.DeadlineExceededError, match="leader"):
                svc.kv.get("key", timeout=timeout)
            with pytest.raises(execsvc.DeadlineExceededError):
                in_background(svc.worker, "late", timeout=timeout).result()
        assert not workers.done()
        start_daemon("--name", "late", "--listen", door)
        assert workers.result() == ["early", "late"]


def test_a_worker_with_no_leader_exits_at_its_join_timeout(start_daemon, socket_folder):
    door = f"unix:{socket_folder}/nobody.sock"
    worker = start_daemon("--name", "w", "--join", door, "--join-timeout", "300ms")
    assert worker.process.wait(PATIENCE) == 1
    worker.wait_for_log(r"'w' cannot join: no join within the join_timeout of 0.3 s")


def test_workers_join_and_leave_while_work_runs(start_cluster):
    cluster, over = start_cluster(2), threading.Event()
    leader, worker = cluster.connect(), cluster.connect("worker-1")

    def work():
        there, back = leader.stream(), worker.stream()
        for step in itertools.count():
            there.send(step, "n", to="worker-1", step=step)
            assert back.recv("n", source="worker-0", step=step).result() == step
            worker.kv.set(f"step/{step}", b"")
            if over.wait(0.01):
                return step

    working, first = in_background(work), leader.cluster_view()
    newcomer = in_background(worker.worker, "worker-2", timeout=60)
    cluster.add()
    assert newcomer.result().kv.get("step/0") == b""
    joined = worker.cluster_view()
    assert cluster["worker-2"].stop() == 0
    left = wait_for_view(worker, lambda view: "worker-2" not in view.workers)
    over.set()
    assert len(leader.kv.list("step/")) >= working.result()
    assert first.version < joined.version < left.version
    assert (sorted(joined.workers), left.workers) == (NAMES, first.workers)


def test_a_link_to_the_wrong_incarnation_ends_though_its_caller_gave_up(start_cluster):
    cluster = start_cluster(3, "--keep-alive", "60")
    sender = cluster.connect("worker-1")
    wait_for_view(sender, lambda view: "worker-2" in view.workers)
    cluster.freeze("worker-0")  # So that the sender never learns of the restart.
    cluster["worker-2"].restart()
    cluster.freeze("worker-2")
    with pytest.raises(execsvc.DeadlineExceededError):
        sender.stream().send(1, "k", to="worker-2", timeout=0.2).result()
    cluster.thaw("worker-2")
    restarted = cluster.connect("worker-2")
    eventually(lambda: restarted.stats()["clients"] == 1)
    cluster.thaw("worker-0")


def test_a_restarted_worker_has_a_new_incarnation_and_the_old_one_is_refused(start_cluster):
    cluster = start_cluster(2)
    leader, worker = cluster.connect(), cluster.connect("worker-1")
    old = worker.incarnation
    worker.stream().send("stale", "k", to="worker-0").result()
    receive = receiving(leader, "other", source="worker-1")
    cluster["worker-1"].kill()
    with pytest.raises(execsvc.UnavailableError, match="worker-1"):
        receive.result()
    wait_for_view(leader, lambda view: not view.workers["worker-1"].alive)
    assert (leader.workers(), leader.check_alive("worker-1")) == (["worker-0"], False)
    with pytest.raises(execsvc.UnavailableError, match="lost worker 'worker-1'"):
        leader.worker("worker-1")

    cluster.restart("worker-1")
    new = leader.cluster_view().workers["worker-1"].incarnation
    worker = cluster.connect("worker-1")
    assert new == worker.incarnation != old
    assert leader.stats()["cluster"]["rendezvous"]["unclaimed"] == 0
    for names_the_old in (
        leader.stream().send(1, "k", to="worker-1", incarnation=old),
        leader.stream().recv("k", source="worker-1", incarnation=old),
        worker.stream().send(1, "k", incarnation=old),
    ):
        with pytest.raises(execsvc.FailedPreconditionError, match=f"restarted.*no longer {old}"):
            names_the_old.result()
    worker.stream().send("fresh", "k", to="worker-0").result()
    assert leader.stream().recv("k", source="worker-1", incarnation=new).result() == "fresh"


@pytest.mark.sampled
def test_an_update_keeps_state_unless_it_resets(start_cluster, face):
    cluster = start_cluster(3)
    leader, worker = (face.connect(cluster[each].tcp) for each in NAMES[:2])
    worker.kv.set("kept", b"1")
    worker.queue("own").enqueue("item")
    worker.abort_step(9)
    leader.stream().send(1, "k", to="worker-1", step=1).result()
    barrier = waiting(leader, worker.barrier, "b", 2)
    receive = receiving(worker, "never")
    before = worker.cluster_view()

    view = worker.update_cluster(remove=["worker-2"])
    assert cluster["worker-2"].process.wait(PATIENCE) == 0
    assert (sorted(view.workers), view.resets) == (NAMES[:2], 0)
    assert view.version > before.version
    assert worker.kv.list() == ["kept"]
    assert worker.stats()["cluster"]["rendezvous"]["unclaimed"] == 1
    assert not barrier.done()
    assert not receive.done()

    assert leader.update_cluster(reset=True).resets == 1
    assert worker.stats()["cluster"]["rendezvous"]["unclaimed"] == 0
    assert worker.kv.list() == []
    for ended in (barrier, receive):
        with pytest.raises(execsvc.AbortedError, match="the cluster was reset"):
            ended.result()
    leader.stream().send(2, "k", to="worker-1", step=9).result()
    assert worker.stream().recv("k", source="worker-0", step=9).result() == 2
    assert worker.queue("own").dequeue() == "item"


def test_a_reset_returns_only_once_a_slow_worker_has_it(start_cluster):
    cluster = start_cluster(2, "--keep-alive", "60")
    leader = cluster.connect()
    cluster.freeze("worker-1")
    reset = in_background(leader.update_cluster, reset=True)
    wait_for_view(leader, lambda view: view.resets == 1)
    assert leader.check_alive("worker-1", timeout=0.1) is False
    assert not reset.done()
    cluster.thaw("worker-1")
    assert reset.result().version == cluster.connect("worker-1").stats()["cluster"]["version"]
    eventually(lambda: leader.check_alive("worker-1"))


@pytest.mark.parametrize("stopped", ["worker-0", "worker-1"])
def test_a_stopping_daemon_ends_its_waits_without_using_its_grace(start_cluster, stopped):
    cluster = start_cluster(2, "--grace", "1h")
    leader, svc = cluster.connect(), cluster.connect(stopped)
    waits = [
        waiting(leader, svc.kv.get, "never"),
        waiting(leader, svc.barrier, "b", 3),
        waiting(leader, svc.barrier, "b", 3),
        receiving(svc, "never"),
    ]
    assert cluster[stopped].stop() == 0
    for each in waits:
        with pytest.raises(execsvc.UnavailableError, match="shutting down"):
            each.result()
