"""A token that was made on one worker, and is used on another."""

import contextlib
import gc
import pickle
import signal
import subprocess
import sys
import threading

import pytest

import execsvc
from support.waiting import PATIENCE, blocked, eventually, wait_for_stats
from wire.tiny_client import Refusal, TinyClient


def test_cancelling_ends_a_call_on_another_worker(three, name):
    token, queue = three[1].cancel_token(), three[2].queue(name)
    queue.enqueue(1, cancel=token)
    assert queue.dequeue(cancel=token) == 1
    waiter = blocked(queue, queue.dequeue, cancel=token)
    token.cancel()
    assert "was cancelled" in str(waiter.exception())
    assert isinstance(waiter.exception(), execsvc.CancelledError)
    assert queue.stats()["waiting_dequeues"] == 0


def test_a_child_ends_with_its_parent_but_not_the_other_way_round(three, name):
    parent, queue = three[0].cancel_token(), three[1].queue(name)
    first, second = parent.child(), parent.child()
    waiters = [blocked(queue, queue.dequeue, cancel=each) for each in (first, second)]
    first.cancel()
    assert isinstance(waiters[0].exception(), execsvc.CancelledError)
    assert queue.stats()["waiting_dequeues"] == 1
    parent.cancel()
    assert isinstance(waiters[1].exception(), execsvc.CancelledError)


def test_its_timeout_is_a_deadline_there_too(three, name):
    with pytest.raises(execsvc.DeadlineExceededError):
        three[2].queue(name).dequeue(cancel=three[1].cancel_token(timeout=0.05))


@pytest.mark.parametrize("holder", ["stream", "node"])
def test_work_keeps_a_token_that_its_creator_has_dropped(cluster, name, holder):
    with execsvc.connect(cluster.leader.unix) as home:
        there = home.worker("worker-1")
        parent, queue = home.cancel_token(), there.queue(name)
        if holder == "stream":
            stream = there.stream(cancel=parent.child())
            home.stats()  # This carries the frees.
            first, second = stream.dequeue(queue), stream.dequeue(queue)
        else:
            stream = there.stream()
            first, second = (stream.dequeue(queue, cancel=parent.child()) for _ in range(2))
        home.stats()
        wait_for_stats(queue, waiting_dequeues=1)
        queue.enqueue(1)
        assert first.result(timeout=PATIENCE) == 1
        parent.cancel()
        with pytest.raises(execsvc.CancelledError, match="was cancelled"):
            second.result(timeout=PATIENCE)


def test_a_copy_wakes_a_reader_and_starts_nothing_once_cancelled(cluster, name):
    with execsvc.connect(cluster.leader.unix) as home:
        token, queue = home.cancel_token(), home.worker("worker-1").queue(name)
        pickled = pickle.dumps(token)
        with queue.reader() as reader:
            waiter = blocked(queue, reader.get, cancel=pickle.loads(pickled))
            token.cancel()
            assert isinstance(waiter.exception(), execsvc.CancelledError)
        with pytest.raises(execsvc.CancelledError):
            queue.enqueue(1, cancel=pickle.loads(pickled))
        assert queue.stats()["enqueued"] == 0


_WAIT = """
import pickle, sys, execsvc
token = pickle.loads(bytes.fromhex(sys.argv[3]))
try:
    execsvc.connect(sys.argv[1]).queue(sys.argv[2]).dequeue(cancel=token.child())
except execsvc.CancelledError as error:
    print(error)
"""


@pytest.mark.slow
def test_it_cancels_in_a_process_of_another_worker(cluster, name):
    with execsvc.connect(cluster["worker-1"].unix) as home:
        token, queue = home.cancel_token(), home.worker("worker-2").queue(name)
        arguments = [cluster["worker-2"].unix, name, pickle.dumps(token).hex()]
        with subprocess.Popen([sys.executable, "-c", _WAIT, *arguments], stdout=-1) as process:
            try:
                wait_for_stats(queue, waiting_dequeues=1)
            finally:
                token.cancel()
            assert b"was cancelled" in process.communicate(timeout=PATIENCE)[0]


def test_a_copy_that_reaches_another_worker_by_the_same_address_cancels_it_at_home(cluster):
    """As the path of a socket does, on another machine."""
    with execsvc.connect(cluster["worker-1"].unix) as home:
        token, over = home.cancel_token(), threading.Event()
        token.on_cancel(over.set)
        paths = (cluster[each].unix.removeprefix("unix:") for each in ("worker-1", "worker-2"))
        folders = [path.split("/")[-2].encode() for path in paths]
        assert folders[0] in pickle.dumps(token)
        copy = pickle.loads(pickle.dumps(token).replace(*folders))
        assert not copy.cancelled()
        copy.cancel()
        assert over.wait(PATIENCE)


def test_a_daemon_outside_the_cluster_says_why_it_cannot_use_one(cluster, svc, name):
    with execsvc.connect(cluster.leader.unix) as home:
        token = home.cancel_token()
        with pytest.raises(execsvc.CancelledError, match="no worker named 'worker-0'"):
            svc.queue(name).dequeue(cancel=token)


@pytest.mark.slow
def test_nothing_is_left_and_a_token_outlives_other_workers_but_not_its_own(start_cluster):
    cluster = start_cluster(3, "--keep-alive", "3")
    leader, home, there = map(cluster.connect, cluster.daemons)
    queue = leader.queue("q")
    for number in range(50):
        queue.enqueue(number, cancel=home.cancel_token())
        queue.dequeue()
    gc.collect()
    eventually(lambda: home.stats()["tokens"] == leader.stats()["tokens"] == 0)

    token, doomed = home.cancel_token(), there.queue("q")
    waiter = blocked(doomed, doomed.dequeue, cancel=token)
    cluster["worker-2"].kill()
    assert isinstance(waiter.exception(), execsvc.UnavailableError)
    assert not token.cancelled()

    for strike in (lambda: cluster.freeze("worker-1"), cluster["worker-1"].kill):
        token = cluster.connect("worker-1", keep_alive=None).cancel_token()
        copy = pickle.loads(pickle.dumps(token))
        waiter = blocked(queue, queue.dequeue, cancel=copy)
        strike()
        assert isinstance(waiter.exception(), execsvc.CancelledError)
        assert "worker-1" in str(waiter.exception())
        if cluster["worker-1"].process.poll() is None:
            cluster.thaw("worker-1")
            eventually(lambda: "worker-1" in leader.workers())


def test_cancellations_that_wait_for_a_frozen_home_count_as_tokens(start_cluster):
    cluster = start_cluster(2, "--max-client-tokens", "2", "--keep-alive", "60")
    cluster["worker-1"].process.send_signal(signal.SIGSTOP)
    with contextlib.closing(TinyClient(cluster.leader.unix).greet()) as tiny:
        for id in (1, 2):
            tiny.call("token.cancel", [7, id, "worker-1"])
        with pytest.raises(Refusal, match="max_client_tokens"):
            tiny.call("token.cancel", [7, 3, "worker-1"])
    cluster["worker-1"].kill()


def test_an_unpickled_client_knows_its_worker_before_it_connects(cluster, name):
    with execsvc.connect(cluster["worker-1"].unix) as home:
        queue = home.worker("worker-2").queue(name)
        with pickle.loads(pickle.dumps(home)) as copy:
            assert copy.name == "worker-1"
            queue.enqueue(1, cancel=copy.cancel_token())
        assert queue.dequeue() == 1
