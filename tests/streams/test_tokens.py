"""Cancellation tokens."""

import multiprocessing
import operator
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import execsvc
from support.gates import Gate, new_queue
from support.processes import Child
from support.waiting import eventually


def test_a_token_ends_every_call_that_waits_with_it(svc, name):
    empty, full = new_queue(svc), new_queue(svc, capacity=1)
    full.enqueue("first")
    token = svc.cancel_token()
    with ThreadPoolExecutor(4) as pool, empty.reader() as reader:
        calls = [
            pool.submit(svc.queue, name, create=False, timeout=60, cancel=token),
            pool.submit(empty.dequeue, cancel=token),
            pool.submit(reader.get, cancel=token),
            pool.submit(full.enqueue, "second", cancel=token),
        ]
        eventually(lambda: empty.stats()["waiting_dequeues"] == 2)
        eventually(lambda: full.stats()["waiting_enqueues"])
        assert not token.cancelled()
        token.cancel()
        assert [type(call.exception(10)) for call in calls] == [execsvc.CancelledError] * 4
    assert token.cancelled()
    full.close()
    assert list(full) == ["first"]


def test_a_cancelled_token_stops_calls_that_would_not_wait(svc):
    q, token = new_queue(svc), svc.cancel_token()
    q.enqueue("kept")
    token.cancel()
    for call in (q.dequeue, lambda cancel: q.enqueue("never", cancel=cancel)):
        with pytest.raises(execsvc.CancelledError):
            call(cancel=token)
    q.close()
    assert list(q) == ["kept"]


def test_cancellation_flows_down_to_children_and_never_up(svc):
    parent = svc.cancel_token()
    first, second = parent.child(), parent.child()
    gate = Gate(svc, svc.stream(), cancel=second.child())
    first.cancel()
    assert [token.cancelled() for token in (parent, first, second)] == [False, True, False]
    del second
    svc.ping()
    parent.cancel()
    with pytest.raises(execsvc.CancelledError):
        gate.node.result(timeout=10)
    assert parent.child().cancelled()


def test_dropping_a_token_does_not_cancel_its_work(svc):
    gate = Gate(svc, svc.stream(), cancel=svc.cancel_token())
    svc.stream().sync()
    gate.open(1)
    assert gate.node.result() == 1


def test_a_tokens_deadline_ends_calls_children_and_callbacks(svc):
    q, called = new_queue(svc), threading.Event()
    token = svc.cancel_token(timeout=0.05)
    child = token.child(timeout=60)
    child.on_cancel(called.set)
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue(cancel=child)
    assert token.cancelled()
    assert called.wait(10)


def test_a_childs_deadline_spares_its_parent(svc):
    parent = svc.cancel_token()
    eventually(parent.child(timeout=0.01).cancelled)
    assert not parent.cancelled()


def test_callbacks_run_once_in_order_unless_undone(svc, caplog):
    token, calls = svc.cancel_token(), []
    token.on_cancel(lambda: calls.append("first"))
    undo = token.on_cancel(lambda: calls.append("undone"))
    token.on_cancel(lambda: 1 / 0)
    token.on_cancel(lambda: calls.append("last"))
    undo()
    token.cancel()
    token.cancel()
    token.on_cancel(lambda: calls.append("late"))
    assert calls == ["first", "last", "late"]
    assert "ZeroDivisionError" in caplog.text


def test_an_idle_clients_callback_runs_and_may_use_the_client(svc, target):
    q, token = new_queue(svc), svc.cancel_token()
    token.on_cancel(lambda: q.enqueue("called"))
    pickle.loads(pickle.dumps(token)).cancel()
    with execsvc.connect(target) as other:
        assert other.queue(q.name).dequeue(timeout=10) == "called"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_another_process_cancels_a_waiting_node(svc, method):
    token = svc.cancel_token()
    gate = Gate(svc, svc.stream(), cancel=token)
    context = multiprocessing.get_context(method)
    child = context.Process(target=operator.methodcaller("cancel"), args=(token,), daemon=True)
    child.start()
    with pytest.raises(execsvc.CancelledError):
        gate.node.result(timeout=30)
    child.join(30)
    assert child.exitcode == 0
    assert token.cancelled()
    gate.open("later")
    assert gate.queue.dequeue(timeout=0) == "later"


def test_a_token_cancels_a_call_in_a_forked_child(svc):
    q, token = new_queue(svc), svc.cancel_token()

    def wait_until_cancelled():
        with pytest.raises(execsvc.CancelledError):
            q.dequeue(cancel=token, timeout=30)

    child = multiprocessing.get_context("fork").Process(target=wait_until_cancelled, daemon=True)
    child.start()
    eventually(lambda: q.stats()["waiting_dequeues"])
    token.cancel()
    child.join(30)
    assert child.exitcode == 0


def test_a_token_ends_with_the_client_that_made_it(svc, target):
    with execsvc.connect(target) as creator:
        token = creator.cancel_token()
        creator.ping()
        gate = Gate(svc, svc.stream(), cancel=token)
    with pytest.raises(execsvc.CancelledError):
        gate.node.result(timeout=10)


def test_a_signal_handler_cancels_the_call_that_it_interrupted(svc):
    q, token = new_queue(svc), svc.cancel_token()

    def signal_when_blocked():
        eventually(lambda: q.stats()["waiting_dequeues"])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: token.cancel())
    try:
        with ThreadPoolExecutor() as pool, pytest.raises(execsvc.CancelledError):
            pool.submit(signal_when_blocked)
            q.dequeue(cancel=token, timeout=30)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    q.enqueue("later")
    assert q.dequeue(timeout=0) == "later"


@pytest.mark.slow
def test_a_signal_handler_may_cancel_at_any_moment_of_a_busy_loop(svc):
    def cancel_repeatedly(svc, q):
        signal.signal(signal.SIGALRM, lambda *_: token.cancel())
        for round in range(300):
            token, s = svc.cancel_token(), svc.stream()
            signal.setitimer(signal.ITIMER_REAL, 3e-6 * (1 + round))
            try:
                s.enqueue(q, s.tensor(round) + 1).result()
                assert q.dequeue() == round + 1
                q.dequeue(cancel=token)
            except execsvc.CancelledError:
                print("cancelled")

    with Child(cancel_repeatedly, svc, new_queue(svc)) as child:
        assert child.remaining_lines() == ["cancelled"] * 300, child.stderr
        child.finish()
