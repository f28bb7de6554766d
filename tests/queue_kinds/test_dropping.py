"""Queues that drop items: on_full="drop_oldest" and max_age."""

import time

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, LARGE, counts, drain, filled
from support.queue_fixtures import bytes_in_use
from support.waiting import blocked, eventually, in_background, wait_for_stats


def test_full_queue_keeps_the_newest_and_counts_the_rest(new_queue):
    q = new_queue(capacity=3, on_full="drop_oldest")
    for number in range(5):
        q.enqueue(number, timeout=0)
    assert counts(q, "size", "enqueued", "dropped", "dequeued") == (3, 5, 2, 0)
    assert drain(q) == [2, 3, 4]


def test_batch_and_writer_larger_than_the_queue_never_block(new_queue):
    q = new_queue(capacity=3, on_full="drop_oldest")
    q.enqueue_batch(np.arange(3000), timeout=10)
    assert drain(q) == [2997, 2998, 2999]
    with q.writer() as writer:
        for number in range(100):
            writer.put(number, timeout=10)
    assert drain(q) == [97, 98, 99]
    assert counts(q, "dropped") == (3094,)


def test_large_item_drops_as_many_as_it_must_and_an_oversized_one_none(new_queue):
    q = new_queue(*[filled(n, 1000) for n in range(4)], max_bytes=4000, on_full="drop_oldest")
    with pytest.raises(execsvc.ResourceExhaustedError, match="max_bytes"):
        q.enqueue(filled(9, 4001))
    assert q.size() == 4
    q.enqueue(filled(4, 2500), timeout=0)
    assert [item[0] for item in drain(q)] == [3, 4]


@pytest.mark.parametrize("order", ["priority", "shuffle"])
def test_oldest_means_by_arrival_whatever_the_order(svc, name, order):
    q = svc.queue(name, order=order, capacity=3, on_full="drop_oldest")
    for number, priority in enumerate([5, 0, 9, 3, 7, 1]):
        q.enqueue(number, priority=priority if order == "priority" else None)
    assert sorted(drain(q)) == [3, 4, 5]


def test_leased_item_is_not_dropped_until_it_is_back(new_queue):
    q = new_queue("a", capacity=1, on_full="drop_oldest")
    lease = q.lease()
    q.enqueue("b")
    q.enqueue("c")
    assert counts(q, "leased", "dropped") == (1, 1)
    lease.nack()
    assert (drain(q), counts(q, "dropped")) == (["c"], (2,))


def test_queue_full_of_delayed_items_drops_those_and_never_blocks(new_queue):
    q = new_queue("a", capacity=1, on_full="drop_oldest")
    q.lease().nack(delay=60)
    q.enqueue("b", timeout=0)
    assert (drain(q), counts(q, "size", "dropped")) == (["b"], (0, 1))


def test_duplicate_and_refused_items_push_nothing_out(new_queue):
    q = new_queue(capacity=2, on_full="drop_oldest")
    for item in "abb":
        q.enqueue(item, id=item)
    q.close()
    with pytest.raises(execsvc.QueueClosedError):
        q.enqueue("c")
    assert drain(q) == ["a", "b"]


def test_waiting_batch_larger_than_the_capacity_fills(new_queue):
    q = new_queue(capacity=2, on_full="drop_oldest")
    waiting = blocked(q, q.dequeue_batch, 5)
    for number in range(5):
        q.enqueue(np.int64(number))
    assert waiting.result().tolist() == list(range(5))


def test_old_items_expire_with_nobody_asking_and_end_a_join(new_queue):
    q = new_queue("a", "b", max_age=BRIEF)
    q.join(timeout=10)
    assert counts(q, "size", "bytes", "expired", "dropped") == (0, 0, 2, 0)
    assert (q.peek(), drain(q)) == ([], [])


def test_young_items_are_kept(new_queue):
    assert drain(new_queue("a", "b", max_age=60)) == ["a", "b"]


def test_expiry_makes_room_and_age_counts_from_admission(new_queue):
    q = new_queue(capacity=1, max_age=0.05)
    start = time.monotonic()
    q.enqueue_batch(np.arange(2), timeout=10)
    q.join(timeout=10)
    assert time.monotonic() - start >= 0.1
    assert counts(q, "expired") == (2,)


@pytest.mark.parametrize("order", ["priority", "shuffle"])
def test_items_expire_in_every_order(svc, name, order):
    q = svc.queue(name, order=order, max_age=BRIEF)
    q.enqueue_batch(np.arange(100))
    wait_for_stats(q, size=0, expired=100)


def test_lease_outlives_max_age_and_a_return_does_not_renew_it(new_queue):
    q = new_queue(max_age=0.1)
    waiting = blocked(q, q.lease_batch, 2)
    q.enqueue_batch(np.arange(3))
    acked, nacked = waiting.result()
    wait_for_stats(q, expired=1, leased=2)
    acked.ack()
    reading = blocked(q, q.dequeue)
    nacked.nack()
    q.close()
    assert type(reading.exception()) is execsvc.QueueClosedError
    assert counts(q, "expired", "dequeued") == (2, 1)


def test_delayed_item_past_its_age_is_never_delivered(new_queue):
    q = new_queue(max_age=0.1)
    waiting = blocked(q, q.lease)
    q.enqueue("a")
    waiting.result().nack(delay=0.12)
    q.close()
    assert list(q) == []


@pytest.mark.slow
def test_dropped_expired_and_duplicate_items_give_their_memory_back(private_svc):
    for durable in (False, True):
        dropping = private_svc.queue(
            f"d{durable}", durable=durable, capacity=1, on_full="drop_oldest"
        )
        ageing = private_svc.queue(f"a{durable}", durable=durable, max_age=BRIEF)
        for q in (dropping, ageing):
            with q.writer() as writer:
                for number in range(20):
                    writer.put(filled(7, LARGE if number % 2 else 100), id=number % 10)
        dropping.dequeue()
    eventually(lambda: bytes_in_use(private_svc) == 0, describe=private_svc.stats)


@pytest.mark.slow
def test_long_stale_backlog_is_never_delivered_and_the_fresh_item_behind_it_is(new_queue):
    q = new_queue(capacity=6000, max_age=0.3)
    q.enqueue_batch(np.arange(5000))
    eventually(lambda: q.stats()["expired"])
    waiting = in_background(q.dequeue)
    q.enqueue("fresh")
    assert waiting.result() == "fresh"
    assert counts(q, "size", "expired") == (0, 5000)
