"""Ctrl-C, during a wait and at random moments of busy loops."""

import os
import signal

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
