"""Ctrl-C, during a wait and at random moments of busy loops."""

import itertools
import json
import os
import signal
import sys

import numpy as np
import pytest

import execsvc
from support.gates import new_queue
from support.processes import Child
from support.waiting import wait_for_stats

SIZES = [pytest.param(1, 800, id="small"), pytest.param(20_000, 150, id="large")]


def work_under_fire(q, target, kind, size, count):
    """Prints the steps that returned, and how many were interrupted.

    A strike between a call's return and the line that stores its result would lose an item in
    the test itself. So `extend(map(...))` stores it without running any Python in between, and
    the handler holds its fire in this function's own frame. It does so between steps too, since a
    signal that another thread received can be handled after the timer has been stopped.
    """
    import functools
    import json
    import operator
    import random

    own_frame, done, strikes, in_step = sys._getframe(), [], 0, False

    def strike(_number, frame):
        if in_step and frame is not own_frame:
            raise KeyboardInterrupt

    svc = execsvc.connect(target)
    q, s = svc.queue(q), svc.stream(in_flight=8)
    session = q.reader() if kind == "get" else q.writer() if kind == "put" else None
    items = (np.full(size, number) for number in range(count))
    if kind in ("dequeue", "get"):
        steps = itertools.repeat(q.dequeue if kind == "dequeue" else session.get)
    elif kind in ("enqueue", "put"):
        steps = (functools.partial(session.put if session else q.enqueue, item) for item in items)
    else:
        steps = (lambda item=item: s.run("negative", -s.tensor(item)).result() for item in items)

    signal.signal(signal.SIGALRM, strike)
    for number, step in enumerate(steps):
        results = []
        try:
            signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-5.5, -2.7))
            try:
                in_step = True
                results.extend(map(operator.call, (step,)))
            finally:
                in_step = False
                signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            strikes += 1
        except execsvc.QueueClosedError:
            break
        if results:
            done.append(number if results[0] is None else int(results[0][-1]))
            assert kind != "run" or done[-1] == number
    if session:
        session.close()
    s.sync()
    print(json.dumps([done, strikes]))


def run_under_fire(svc, q, kind, size, count):
    with Child(work_under_fire, q.name, svc.target, kind, size, count) as child:
        done, strikes = json.loads(child.line())
        child.finish()
    assert done
    assert strikes >= 5
    return done


@pytest.mark.parametrize(("size", "count"), SIZES)
@pytest.mark.parametrize("kind", ["dequeue", "get"])
def test_interrupted_takes_lose_and_double_nothing(svc, kind, size, count):
    q = new_queue(svc, capacity=count)
    q.enqueue_batch(np.arange(count).repeat(size).reshape(count, size))
    q.close()
    taken = run_under_fire(svc, q, kind, size, count)
    assert taken == list(range(count))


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


@pytest.mark.parametrize(("size", "count"), SIZES)
def test_interrupted_nodes_and_fetches_leave_the_stream_usable(svc, size, count):
    run_under_fire(svc, new_queue(svc), "run", size, count)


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
