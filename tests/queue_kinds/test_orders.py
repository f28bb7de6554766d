"""Priority and shuffle."""

import math
import random

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, drain
from support.waiting import blocked


def test_lowest_priority_comes_first_and_equals_keep_their_order(new_queue):
    q = new_queue(order="priority")
    priorities = [1, None, -1, 0, 1.0, 0.5, np.int32(-1), np.float32(0.25), -0.0]
    for number, priority in enumerate(priorities):
        q.enqueue(number, priority=priority)
    assert drain(q) == [2, 6, 1, 3, 8, 7, 5, 0, 4]


def test_priorities_as_large_as_nanosecond_clocks_stay_distinct(new_queue):
    q = new_queue(order="priority")
    priorities = [2**63 - 1, 2**60 + 2, 2**60 + 1, 2**60, -(2**63)]
    for priority in priorities:
        q.enqueue(priority, priority=priority)
    assert [each.priority for each in q.peek(5)] == drain(q) == priorities[::-1]


def test_every_way_in_takes_a_priority(new_queue):
    q = new_queue(order="priority")
    with q.writer() as writer:
        writer.put(np.int64(5), priority=5)
        writer.put(np.int64(0))
        with writer.reserve(execsvc.Spec("int64", ()), priority=3) as item:
            item[...] = 3
    q.enqueue_batch(np.array([4, -1]), priority=np.array([4, -1]))
    q.enqueue_batch(np.array([1, 2]), priority=1)
    assert q.dequeue_batch(7).tolist() == [-1, 0, 1, 2, 3, 4, 5]


def test_long_backlog_comes_out_sorted_with_urgent_latecomers_first(new_queue):
    q = new_queue(order="priority", capacity=6000)
    priorities = random.Random(1).choices(range(50), k=5000)
    q.enqueue_batch(np.arange(5000), priority=priorities)
    expected = sorted(range(5000), key=priorities.__getitem__)
    assert q.dequeue_batch(2000).tolist() == expected[:2000]
    q.enqueue(np.int64(-1), priority=-1)
    q.enqueue(np.int64(-2), priority=99)
    assert q.dequeue_batch(3002).tolist() == [-1, *expected[2000:], -2]


def test_returned_item_takes_its_old_place_among_equals(new_queue):
    q = new_queue(order="priority")
    q.enqueue("a", priority=1)
    q.enqueue("b", priority=1)
    lease = q.lease()
    q.enqueue("urgent", priority=0)
    lease.nack()
    assert drain(q) == ["urgent", "a", "b"]


def test_urgent_item_waits_for_room_like_any_other(new_queue):
    q = new_queue("a", order="priority", capacity=1)
    with pytest.raises(execsvc.DeadlineExceededError):
        q.enqueue("urgent", priority=-1, timeout=BRIEF)


def test_waiting_reader_gets_the_most_urgent_of_a_batch(new_queue):
    q = new_queue(order="priority")
    waiting = blocked(q, q.dequeue)
    q.enqueue_batch(np.arange(3), priority=[2, 0, 1])
    assert waiting.result() == 1


def test_bad_priorities_are_refused(svc, name):
    q = svc.queue(name, order="priority")
    for priority in (math.nan, "1", True, [1], 1j, 2**64, 10**400):
        with pytest.raises(execsvc.InvalidArgumentError, match="priority"):
            q.enqueue("a", priority=priority)
            pytest.fail(f"{priority!r} was accepted")
    for priority in ([1], [1, 2, 3], [1, math.nan], "ab", np.ones((2, 2))):
        with pytest.raises(execsvc.InvalidArgumentError, match="priority"):
            q.enqueue_batch(np.arange(2), priority=priority)
    assert q.size() == 0


@pytest.mark.parametrize("order", ["fifo", "shuffle"])
def test_priority_on_another_order_is_refused(svc, name, order):
    q = svc.queue(name, order=order)
    with pytest.raises(execsvc.InvalidArgumentError, match="order"):
        q.enqueue("a", priority=0)
    with pytest.raises(execsvc.InvalidArgumentError, match="order"):
        q.enqueue_batch(np.arange(2), priority=1)
    with pytest.raises(execsvc.InvalidArgumentError, match="order"), q.writer() as writer:
        writer.put("a", priority=1)
    assert q.size() == 0


def test_shuffle_gives_each_item_once_from_all_over_the_backlog(new_queue):
    q = new_queue(order="shuffle", capacity=5000)
    q.enqueue_batch(np.arange(5000))
    taken = q.dequeue_batch(5000)
    assert sorted(taken) == list(range(5000))
    # Each bound is six standard deviations from what a uniform choice gives.
    assert np.bincount(taken[:1000] // 1000, minlength=5).min() > 130
    assert abs(np.corrcoef(taken, np.arange(5000))[0, 1]) < 0.085


def test_shuffle_favours_neither_old_nor_new_items(new_queue):
    q = new_queue(order="shuffle", capacity=2000)
    q.enqueue_batch(np.zeros(2000, int))
    q.dequeue_batch(1000)
    q.enqueue_batch(np.ones(1000, int))
    assert 190 < q.dequeue_batch(500).sum() < 310  # Six standard deviations.


def test_shuffle_offers_a_returned_item_first_like_any_order(new_queue):
    q = new_queue(order="shuffle")
    q.enqueue_batch(np.arange(1000))
    lease = q.lease()
    lease.nack()
    assert q.dequeue() == lease.item


def test_shuffle_keeps_what_a_reader_gives_back(new_queue):
    q = new_queue(*range(10), order="shuffle")
    with q.reader(prefetch=8) as reader:
        first = reader.get()
    q.close()
    assert sorted([first, *q]) == list(range(10))
