"""Many leases in one call."""

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, counts, dead_letters_of, drain, filled
from support.waiting import blocked, eventually, wait_for_stats


def items_of(leases):
    return [lease.item for lease in leases]


def test_batch_is_a_list_of_leases_that_a_clean_exit_acks(new_queue):
    q = new_queue("a", 2, None, "d")
    with q.lease_batch(3) as leases:
        assert isinstance(leases, list) and isinstance(leases, execsvc.LeaseBatch)
        assert items_of(leases) == ["a", 2, None]
        assert counts(q, "size", "leased") == (1, 3)
    assert counts(q, "size", "leased", "dequeued") == (1, 0, 3)


def test_batch_settles_only_those_not_yet_settled(new_queue):
    q = new_queue(*"abcd")
    with pytest.raises(KeyError), q.lease_batch(4) as leases:
        leases[1].ack()
        leases[2].nack("mine")
        raise KeyError("all")
    returned = [(each.item, each.attempts, each.error) for each in q.peek(9)]
    assert returned == [("a", 1, "KeyError: 'all'"), ("c", 1, "mine"), ("d", 1, "KeyError: 'all'")]


def test_clean_exit_leaves_a_nacked_member_in_the_queue(new_queue):
    q = new_queue(*"abc")
    with q.lease_batch(3) as leases:
        leases[1].nack()
    assert drain(q) == ["b"]


def test_item_on_a_repeat_attempt_comes_alone(new_queue):
    q = new_queue(*"abcde")
    q.close()
    q.lease_batch(2).nack()
    batches = []
    for _ in range(3):
        with q.lease_batch(9) as leases:
            batches.append([(lease.item, lease.attempt) for lease in leases])
    assert batches == [[("a", 2)], [("b", 2)], [("c", 1), ("d", 1), ("e", 1)]]
    with pytest.raises(execsvc.QueueClosedError):
        q.lease_batch(9)


def test_repeat_that_returns_while_a_batch_gathers_still_comes_alone(new_queue):
    q = new_queue("a", "b")
    lease = q.lease()
    waiting = blocked(q, q.lease_batch, 2)
    lease.nack()
    assert items_of(waiting.result()) == ["a"]
    assert drain(q) == ["b"]


def test_repeat_behind_fresh_items_joins_no_batch(new_queue):
    q = new_queue(order="priority")
    q.enqueue("repeat", priority=5)
    q.lease().nack()
    q.enqueue("fresh", priority=1)
    q.enqueue("last", priority=9)
    q.close()
    for expected in ("fresh", "repeat", "last"):
        with q.lease_batch(3, timeout=10) as leases:
            assert items_of(leases) == [expected]


def test_poison_item_does_not_take_its_batch_to_the_dead_letters(svc, new_queue):
    q = new_queue(1, 0, 2, max_attempts=2)
    q.close()
    done = []
    for _ in range(4):
        try:
            with q.lease_batch(3, timeout=10) as leases:
                done += [2 // number for number in items_of(leases)]
        except ZeroDivisionError:
            continue
    q.join(timeout=10)
    assert (done, drain(dead_letters_of(svc, q))) == ([2, 1], [0])


def test_within_settles_for_fewer(new_queue):
    q = new_queue("a", "b")
    for within in (0, BRIEF):
        with q.lease_batch(5, within=within) as leases:
            assert items_of(leases) == ["a", "b"]
        q.enqueue("a")
        q.enqueue("b")


def test_batch_may_exceed_the_capacity(new_queue):
    q = new_queue(capacity=2)
    waiting = blocked(q, q.lease_batch, 7)
    for number in range(7):
        q.enqueue(filled(number, 50_000 if number % 2 else 5), timeout=10)
    with waiting.result() as leases:
        assert [(item.min(), item.max()) for item in items_of(leases)] == [(n, n) for n in range(7)]


def test_batch_that_times_out_counts_no_attempt(new_queue):
    q = new_queue("a", "b")
    with pytest.raises(execsvc.DeadlineExceededError):
        q.lease_batch(3, timeout=BRIEF)
    with q.lease_batch(2, timeout=0) as leases:
        assert [(lease.item, lease.attempt) for lease in leases] == [("a", 1), ("b", 1)]


def test_closed_queue_gives_its_tail_though_another_lease_is_out(new_queue):
    q = new_queue(*"abc")
    q.close()
    with q.lease_batch(2), q.lease_batch(2, within=BRIEF, timeout=10) as tail:
        assert items_of(tail) == ["c"]


def test_members_expire_each_by_its_own_ttl(new_queue):
    q = new_queue(*"abc")
    leases = q.lease_batch(3, ttl=60)
    leases[1].extend(BRIEF)
    wait_for_stats(q, size=1, leased=2)
    leases[0].ack()
    leases[2].ack()
    with pytest.raises(execsvc.FailedPreconditionError):
        leases[1].ack()
    assert drain(q) == ["b"]


def test_exit_with_one_expired_member_raises_and_acks_the_rest(new_queue):
    q = new_queue(*"abc")
    with pytest.raises(execsvc.FailedPreconditionError), q.lease_batch(3) as leases:
        leases[1].extend(BRIEF)
        wait_for_stats(q, size=1)
    assert counts(q, "leased", "dequeued") == (0, 2)
    assert drain(q) == ["b"]


def test_extending_a_batch_covers_the_members_still_held(new_queue):
    q = new_queue(*"abc")
    leases = q.lease_batch(3, ttl=None)
    leases[0].ack()
    leases.extend(BRIEF)
    wait_for_stats(q, size=2, leased=0)
    assert drain(q) == ["b", "c"]


def test_member_outlives_its_dropped_batch(new_queue):
    q = new_queue(*"abc")
    kept = q.lease_batch(3, ttl=None)[1]
    eventually(lambda: counts(q, "size", "leased") == (2, 1), 5, describe=q.stats)
    kept.ack()
    assert drain(q) == ["a", "c"]


def test_batch_of_thousands_keeps_order_and_ids(new_queue):
    q = new_queue(capacity=3000)
    q.enqueue_batch(np.arange(3000), ids=range(3000))
    with q.lease_batch(3000, timeout=20) as leases:
        assert items_of(leases) == [lease.id for lease in leases] == list(range(3000))
    q.join(timeout=0)


def test_members_acked_beside_an_expired_one_are_not_called_expired(new_queue):
    q = new_queue("a", "b")
    leases = q.lease_batch(2)
    leases[1].extend(BRIEF)
    wait_for_stats(q, size=1)
    with pytest.raises(execsvc.FailedPreconditionError):
        leases.ack()
    assert counts(q, "dequeued") == (1,)
    leases[0].ack()
