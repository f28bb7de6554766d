"""Ctrl-C, during a wait and at random moments of busy loops."""

import os
import signal
import sys

import numpy as np
import pytest

from support.gates import new_queue
from support.interrupts import run_under_fire
from support.processes import Child
from support.waiting import wait_for_stats

SIZES = [pytest.param(1, 800, id="small"), pytest.param(20_000, 150, id="large")]


@pytest.mark.sampled
@pytest.mark.parametrize(("size", "count"), SIZES)
@pytest.mark.parametrize("kind", ["dequeue", "get"])
def test_interrupted_takes_lose_and_double_nothing(svc, kind, size, count):
    q = new_queue(svc, capacity=count)
    q.enqueue_batch(np.arange(count).repeat(size).reshape(count, size))
    q.close()
    taken = run_under_fire(svc, q, kind, size, count)
    assert taken == list(range(count))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), SIZES)
@pytest.mark.parametrize("kind", ["enqueue", "put"])
def test_interrupted_puts_are_whole_or_absent(svc, kind, size, count):
    q = new_queue(svc, capacity=count)
    returned = run_under_fire(svc, q, kind, size, count)
    q.close()
    stored = []
    for item in q:
        assert np.array_equal(item, np.full(size, item[0]))
        stored.append(int(item[0]))
    assert stored == sorted(set(stored))
    assert set(returned) <= set(stored)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "count"), SIZES)
def test_interrupted_nodes_and_fetches_leave_the_stream_usable(svc, size, count):
    run_under_fire(svc, new_queue(svc), "run", size, count)


@pytest.mark.sampled
@pytest.mark.parametrize("through_reader", [False, True])
def test_ctrl_c_ends_a_wait_and_no_later_item_vanishes(svc, through_reader):
    def wait_twice(q, through_reader):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        take = q.reader().get if through_reader else q.dequeue
        try:
            take()
        except KeyboardInterrupt:
            print("interrupted")
        input()
        print(take(), take())

    q = new_queue(svc)
    with Child(wait_twice, q, through_reader) as child:
        wait_for_stats(q, waiting_dequeues=1)
        os.kill(child.pid, signal.SIGINT)
        child.expect("interrupted")
        q.enqueue("first")
        q.enqueue("second")
        child.tell()
        child.expect("first second")


@pytest.mark.slow
def test_ctrl_c_at_any_step_of_connecting_again_leaves_one_sound_connection(svc):
    def interrupt_each_step(q):
        import itertools
        import threading
        import time
        import traceback

        def is_interrupted_at(step):
            steps = itertools.count()

            def watch(frame, event, _):
                if event in ("call", "c_return") and next(steps) == step:
                    raise KeyboardInterrupt

            try:
                sys.setprofile(watch)
                q.size()
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
            assert q.size(timeout=20) == 0
            deadline = time.monotonic() + 20
            while threading.active_count() > 2:
                assert time.monotonic() < deadline, "a second connection stays"
                time.sleep(0.001)
            return next(steps) > step

        for step in itertools.count():
            if os.fork() == 0:  # A child connects anew.
                try:
                    os._exit(0 if is_interrupted_at(step) else 1)
                except BaseException:
                    traceback.print_exc()
                    os._exit(2)
            if code := os.waitstatus_to_exitcode(os.wait()[1]):
                print(code, step)
                return

    with Child(interrupt_each_step, new_queue(svc)) as child:
        code, steps = map(int, child.line().split())
        assert code == 1, child.stderr
        assert steps > 50
