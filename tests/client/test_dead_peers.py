"""A daemon or a client that is killed or frozen."""

import contextlib
import os
import signal
import threading

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.processes import Child
from support.waiting import blocked, eventually, in_background, wait_for_stats


@pytest.fixture
def mortal(start_daemon):
    return start_daemon()


@contextlib.contextmanager
def frozen(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def wait_until_reconnected(svc):
    def answers():
        with contextlib.suppress(execsvc.UnavailableError):
            return svc.ping()

    eventually(answers)


@pytest.mark.sampled
@pytest.mark.parametrize("address", ["unix", "tcp"])
def test_a_killed_daemon_fails_every_waiting_call(mortal, address):
    with execsvc.connect(getattr(mortal, address), keep_alive=None) as svc:
        empty, full, s = new_queue(svc), new_queue(svc, capacity=1), svc.stream(in_flight=1)
        full.enqueue(0)
        gate = Gate(svc, s)
        calls = [
            blocked(full, full.enqueue, 1),
            *map(in_background, [gate.node.result, s.sync, lambda: s.tensor(1)]),
            blocked(empty, empty.dequeue),
            blocked(empty, empty.reader().get),
        ]
        mortal.kill()
        errors = [call.exception(5) for call in calls]
        assert {type(error) for error in errors} == {execsvc.UnavailableError}
        assert errors[0].outcome_unknown
        with pytest.raises(execsvc.UnavailableError) as never_sent:
            full.enqueue(2)
        assert not never_sent.value.outcome_unknown


@pytest.mark.slow
def test_a_script_can_exit_after_its_daemon_is_killed(mortal):
    def consume(q):
        try:
            q.dequeue()
        except ConnectionError:
            print("unavailable")

    with execsvc.connect(mortal.unix) as svc, Child(consume, q := new_queue(svc)) as child:
        wait_for_stats(q, waiting_dequeues=1)
        mortal.kill()
        child.expect("unavailable")
        child.finish()
        assert child.stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("address", ["unix", "tcp"])
def test_after_a_restart_the_client_reconnects_and_replays_nothing(mortal, address):
    with execsvc.connect(getattr(mortal, address)) as svc:
        q, s, token = svc.queue("q"), svc.stream(), svc.cancel_token()
        x, writer, incarnation = s.tensor(1), q.writer(), svc.incarnation
        token.on_cancel((ended := threading.Event()).set)
        writer.put("lost")
        writer.flush()
        mortal.restart()
        assert svc.queues() == []
        assert svc.pid == mortal.pid
        assert svc.incarnation != incarnation == x.incarnation
        assert ended.wait(10)
        for call in (x.result, lambda: s.tensor(1), lambda: writer.put(1)):
            with pytest.raises(execsvc.UnavailableError):
                call()
        again = svc.queue("q")
        with pytest.raises(execsvc.NotFoundError):
            q.enqueue(1)
        with pytest.raises(execsvc.NotFoundError):
            svc.stream().dequeue(q).result(timeout=10)
        again.enqueue(np.ones(500_000))
        assert again.dequeue().all()


def test_reconnecting_never_moves_to_another_daemon_of_the_list(mortal, daemon):
    with execsvc.connect(f"{mortal.unix},{daemon.unix}") as svc:
        mortal.kill()
        for _ in range(2):
            with pytest.raises(execsvc.UnavailableError):
                svc.ping()


@pytest.mark.slow
def test_sync_reports_nodes_that_were_lost_with_the_daemon(mortal):
    with execsvc.connect(mortal.unix) as svc:
        Gate(svc, svc.stream())
        mortal.restart()
        with pytest.raises(execsvc.UnavailableError):
            svc.sync()
        svc.sync()


@pytest.mark.slow
def test_a_frozen_daemon_is_given_up_after_the_keep_alive_time(mortal):
    with execsvc.connect(mortal.tcp, keep_alive=0.5) as svc:
        q = new_queue(svc)
        waiting = blocked(q, q.dequeue)
        with frozen(mortal):
            sending = in_background(q.enqueue, np.zeros(2**25, "u1"))
            for call in (waiting, sending):
                assert isinstance(call.exception(5), execsvc.UnavailableError)
        wait_until_reconnected(svc)
        q.enqueue("later")
        assert q.dequeue(timeout=5) == "later"


def test_a_quiet_wait_outlasts_the_keep_alive_time(daemon):
    with execsvc.connect(daemon.tcp, keep_alive=0.4) as svc:
        with pytest.raises(execsvc.DeadlineExceededError):
            new_queue(svc).dequeue(timeout=1)
        svc.ping()


@pytest.mark.slow
def test_without_a_verdict_a_timeout_or_cancel_has_an_unknown_outcome(mortal):
    with execsvc.connect(mortal.unix, keep_alive=None) as svc:
        q, source, token = new_queue(svc, capacity=1), new_queue(svc), svc.cancel_token()
        q.enqueue(0)
        source.enqueue("kept")
        cancelled = blocked(q, q.enqueue, 2, cancel=token)
        with frozen(mortal):
            timed = in_background(q.enqueue, 1, timeout=0.05)
            taking = in_background(source.dequeue, timeout=0.05)
            in_background(token.cancel)
            for call in (timed, cancelled):
                assert isinstance(call.exception(5), execsvc.UnavailableError)
                assert call.exception().outcome_unknown
            assert isinstance(taking.exception(5), execsvc.Error)
        wait_until_reconnected(svc)
        assert source.dequeue(timeout=10) == "kept"


def hold_things(target, keep_alive):
    svc = execsvc.connect(target, keep_alive=keep_alive)
    s, token = svc.stream(), svc.cancel_token()
    held = [s.run("ones", (2**20,)), s.dequeue_batch(svc.queue("q"), 5, cancel=token)]
    held[0].result()
    # A child that Python's fork hooks never see keeps its copy of the socket open.
    import ctypes

    if target.startswith("unix:") and ctypes.PyDLL(None).fork() == 0:
        signal.pause()
    print("holding")
    signal.pause()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "keep_alive", "fate"),
    [("unix", None, Child.kill), ("tcp", None, Child.kill), ("tcp", 0.5, Child.freeze)],
)
def test_what_a_dead_client_held_is_freed_or_put_back(mortal, address, keep_alive, fate):
    with execsvc.connect(mortal.unix) as svc:
        q = svc.queue("q")
        q.enqueue_batch(np.arange(3))
        with Child(hold_things, getattr(mortal, address), keep_alive) as child:
            child.expect("holding")
            wait_for_stats(q, size=0)
            fate(child)
            wait_for_stats(svc, clients=1, streams=0, handles=0, tokens=0)
            assert q.dequeue_batch(3, timeout=0).tolist() == [0, 1, 2]
