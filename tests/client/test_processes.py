"""One client under forks, pickling and threads."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.processes import Child
from support.waiting import blocked, in_background, wait_for_stats


@pytest.mark.slow
def test_parent_and_forked_child_each_get_their_own_replies(svc):
    def call_from_both(svc):
        svc.ping()
        child = os.fork()
        base = 1000 if child else 2000
        with svc.stream() as s:
            for number in range(200):
                assert (s.tensor(base) + number).result() == base + number
        if child:
            assert os.waitpid(child, 0)[1] == 0

    with Child(call_from_both, svc) as child:
        child.finish()


@pytest.mark.sampled
def test_a_forked_child_leaves_its_parents_sessions_handles_and_tokens_alone(svc):
    def fork_inside_blocks(target, q, held):
        with execsvc.connect(target) as svc:
            q, held = svc.queue(q), svc.queue(held)
            with q.writer() as w, q.reader(prefetch=4) as r, svc.stream() as s:
                token = svc.cancel_token()
                x, waiting = s.tensor(np.ones(100_000)), s.dequeue(held, cancel=token)
                for number in range(3):
                    w.put(number)
                assert r.get() == 0
                if os.fork() == 0:
                    try:
                        x.result(timeout=5)
                    except execsvc.Error as error:
                        print("refused" if "fork" in str(error) else error)
                    del x, token
                    svc.ping()
                    sys.exit()
                assert os.wait()[1] == 0
                w.put(3)
                held.enqueue("open")
                print([r.get() for _ in range(3)], x.result().sum(), waiting.result())

    with Child(fork_inside_blocks, svc.target, new_queue(svc).name, new_queue(svc).name) as child:
        child.expect("refused")
        child.expect("[1, 2, 3] 100000.0 open")
        child.finish()
        assert child.stderr == ""


def test_a_forked_child_does_not_keep_its_dead_parents_connection_open(svc):
    def fork_and_wait(q):
        q.size()
        if os.fork() == 0:
            signal.pause()
        q.dequeue()

    q = new_queue(svc)
    with Child(fork_and_wait, q) as parent:
        wait_for_stats(q, waiting_dequeues=1)
        parent.kill()
        wait_for_stats(q, waiting_dequeues=0)


@pytest.mark.slow
def test_forking_while_other_threads_are_mid_call_is_safe(svc):
    def fork_repeatedly(q):
        def call_for_ever():
            while True:
                q.size()

        for _ in range(2):
            threading.Thread(target=call_for_ever, daemon=True).start()
        for number in range(20):
            if os.fork() == 0:
                q.enqueue(number)
                os._exit(0)
            assert os.wait()[1] == 0

    q = new_queue(svc)
    with Child(fork_repeatedly, q) as child:
        child.finish()
    assert [q.dequeue(timeout=0) for _ in range(20)] == list(range(20))


@pytest.mark.slow
def test_references_carry_the_secret_to_a_spawned_process(start_daemon):
    daemon = start_daemon(env={"EXECSVC_AUTH": "open sesame"})
    with (
        execsvc.connect(daemon.tcp, auth="open sesame") as svc,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        q, token = svc.queue("q"), svc.cancel_token()
        pool.submit(q.enqueue, "hello", cancel=token).result(30)
        assert q.dequeue(timeout=0) == "hello"
        assert pool.submit(svc.queues).result(30) == ["q"]
        assert pool.submit(svc.queue, "q").result(30).size() == 0
        token.cancel()
        assert pool.submit(token.cancelled).result(30)
        assert isinstance(pool.submit(q.dequeue, timeout=0).exception(30), TimeoutError)


@pytest.mark.slow
def test_closing_an_unpickled_client_spares_the_original_and_its_daemon():
    with execsvc.connect("local") as svc:
        with pickle.loads(pickle.dumps(svc)) as copy:
            assert (copy.pid, copy.target) == (svc.pid, svc.target)
            copy.queue("q")
        assert svc.queues() == ["q"]


def test_threads_share_a_client_while_one_is_blocked(svc):
    def work(thread):
        q = new_queue(svc)
        with svc.stream() as s:
            for number in range(30):
                q.enqueue(np.full(30_000 if number % 10 == 0 else 1, thread))
                assert (s.tensor(q.dequeue()) + number).result()[-1] == thread + number

    empty = new_queue(svc)
    waiting = blocked(empty, empty.dequeue)
    for call in [in_background(work, 100 * thread) for thread in range(7)]:
        call.result()
    empty.enqueue("at last")
    assert waiting.result() == "at last"


def test_threads_share_a_stream_with_a_small_window(svc):
    def count_from(start):
        x = s.tensor(start)
        for _ in range(100):
            x += 1
        return x.result()

    with svc.stream(in_flight=2) as s:
        gate = Gate(svc, s)
        calls = [in_background(count_from, start) for start in range(4)]
        gate.open()
        assert [call.result() for call in calls] == [100, 101, 102, 103]


@pytest.mark.parametrize("address", ["unix", "tcp"])
def test_the_blocking_client_works_inside_a_running_asyncio_loop(daemon, address):
    async def cell():
        with execsvc.connect(getattr(daemon, address)) as svc, svc.stream() as s:
            q = new_queue(svc)
            s.enqueue(q, s.tensor(1) + 1)
            return q.dequeue()

    assert asyncio.run(cell()) == 2
