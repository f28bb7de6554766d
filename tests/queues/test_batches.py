"""`enqueue_batch` and `dequeue_batch`."""

import numpy as np
import pytest

import execsvc
from support.item_strategies import assert_same
from support.waiting import blocked, in_background, wait_for_stats


@pytest.mark.parametrize("width", [2, 50_000])
def test_enqueue_batch_splits_every_array_along_its_first_axis(q, width):
    rows, labels = np.arange(3 * width).reshape(3, width), np.eye(3, dtype=bool)
    q.enqueue_batch({"rows": rows, "more": (labels,)})
    assert q.size() == 3
    for row, label in zip(rows, labels, strict=True):
        assert_same(q.dequeue(), {"rows": row, "more": (label,)})


def test_dequeue_batch_stacks_arrays_and_numbers_and_lists_the_rest(q):
    for number in range(2):
        q.enqueue((np.full(2, number, "f4"), number, str(number), bytes([number]), None))
    expected = (np.array([[0, 0], [1, 1]], "f4"), np.arange(2), ["0", "1"], [b"\0", b"\1"])
    assert_same(q.dequeue_batch(2), (*expected, [None, None]))


def test_batch_with_no_rows_adds_nothing(q):
    q.enqueue_batch(np.zeros((0, 3)))
    assert q.stats()["enqueued"] == 0


def test_batch_that_cannot_be_split_adds_nothing(q):
    for batch in [(np.zeros(2), np.zeros(3)), np.array(1.0)]:
        with pytest.raises(execsvc.InvalidArgumentError) as caught:
            q.enqueue_batch(batch)
        assert caught.value.enqueued == 0
    assert q.size() == 0


@pytest.mark.parametrize("bound", [{"capacity": 2}, {"max_bytes": 200_000}], ids=str)
def test_batches_may_exceed_the_bounds_at_both_ends(svc, name, bound):
    q = svc.queue(name, **bound)
    batch = np.arange(9 * 10_000).reshape(9, -1)
    putting = blocked(q, q.enqueue_batch, batch)
    assert q.size() == 2
    assert_same(q.dequeue_batch(9), batch)
    putting.result()


def test_timed_out_enqueue_batch_counts_the_rows_that_went_in(svc, name):
    q = svc.queue(name, capacity=3)
    q.enqueue(-1)
    with pytest.raises(execsvc.DeadlineExceededError) as caught:
        q.enqueue_batch(np.arange(5), timeout=0.05)
    assert caught.value.enqueued == 2
    q.close()
    assert list(q) == [-1, 0, 1]


def test_cancelled_enqueue_batch_counts_the_rows_that_went_in(svc, name):
    q, token = svc.queue(name, capacity=2), svc.cancel_token()
    putting = blocked(q, q.enqueue_batch, np.arange(5), cancel=token)
    assert q.dequeue() == 0
    token.cancel()
    assert type(putting.exception()) is execsvc.CancelledError
    assert putting.exception().enqueued == 3
    q.close()
    assert list(q) == [1, 2]


@pytest.mark.parametrize("within", [0, 0.02])
def test_within_settles_for_fewer_items(q, within):
    q.enqueue_batch(np.arange(2))
    assert_same(q.dequeue_batch(5, within=within, timeout=10), np.arange(2))


def test_within_counts_from_the_first_item(q):
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue_batch(5, within=0.001, timeout=0.05)
    batch = blocked(q, q.dequeue_batch, 5, within=0.001)
    q.enqueue(7)
    assert batch.result().tolist() == [7]


def test_full_batch_does_not_wait_out_within(q):
    q.enqueue(0)
    batch = blocked(q, q.dequeue_batch, 2, within=3600)
    q.enqueue_batch(np.arange(1, 3))
    assert batch.result().tolist() == [0, 1]


@pytest.mark.parametrize("why", [None, "broken"])
def test_batch_is_short_at_the_end_of_a_closed_queue(q, why):
    q.enqueue_batch(np.arange(2))
    batch = blocked(q, q.dequeue_batch, 5)
    q.close(error=why)
    assert batch.result().tolist() == [0, 1]
    with pytest.raises(execsvc.AbortedError if why else execsvc.QueueClosedError):
        q.dequeue_batch(5)


def test_exact_batch_leaves_a_short_tail_queued(q):
    q.enqueue_batch(np.arange(5))
    q.close()
    assert q.dequeue_batch(3, exact=True).tolist() == [0, 1, 2]
    with pytest.raises(execsvc.QueueClosedError):
        q.dequeue_batch(3, exact=True)
    assert list(q) == [3, 4]


@pytest.mark.parametrize("pad", [0, -1])
def test_ragged_items_stay_queued_until_they_are_padded(q, pad):
    q.enqueue(np.array([[1, 2]]))
    q.enqueue(np.array([[3], [4]]))
    with pytest.raises(execsvc.InvalidArgumentError, match="pad"):
        q.dequeue_batch(2)
    assert q.size() == 2
    assert q.dequeue_batch(2, pad=pad).tolist() == [[[1, 2], [pad, pad]], [[3, pad], [4, pad]]]


def test_items_that_no_padding_can_stack_stay_queued_in_order(q):
    items = [np.zeros(2, "f4"), np.zeros(2, "f8"), {"x": 1}]
    for item in items:
        q.enqueue(item)
    for n in (2, 3):
        with pytest.raises(execsvc.InvalidArgumentError):
            q.dequeue_batch(n, pad=0)
    assert_same([q.dequeue(timeout=0) for _ in items], items)


def test_arguments_are_checked_before_the_end_of_a_closed_queue(q):
    q.close()
    for bad in [{"n": 0}, {"n": 1.5}, {"within": -1}, {"pad": object()}, {"arrays": "jax"}]:
        with pytest.raises(execsvc.InvalidArgumentError):
            q.dequeue_batch(**{"n": 2, **bad})


def test_only_the_first_waiter_gathers_and_size_leaves_its_items_out(q):
    first, second = blocked(q, q.dequeue_batch, 3), blocked(q, q.dequeue_batch, 2)
    q.enqueue_batch(np.arange(2))
    assert (q.size(), q.stats()["waiting_dequeues"]) == (0, 2)
    q.enqueue_batch(np.arange(2, 5))
    assert (first.result().tolist(), second.result().tolist()) == ([0, 1, 2], [3, 4])


def test_timed_out_batch_puts_its_items_back_in_order(q):
    q.enqueue_batch(np.arange(3))
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue_batch(5, timeout=0.02)
    q.enqueue(3)
    assert q.dequeue_batch(4, timeout=0).tolist() == [0, 1, 2, 3]


def test_putting_back_overfills_the_queue_and_blocks_writers_until_there_is_room(svc, name):
    q, token = svc.queue(name, capacity=2), svc.cancel_token()
    batch = blocked(q, q.dequeue_batch, 9, cancel=token)
    q.enqueue_batch(np.arange(4))
    token.cancel()
    assert type(batch.exception()) is execsvc.CancelledError
    assert q.size() == 4
    writer = blocked(q, q.enqueue, 4)
    assert [q.dequeue(), q.dequeue()] == [0, 1]
    wait_for_stats(q, size=2, waiting_enqueues=1)
    assert [q.dequeue() for _ in range(3)] == [2, 3, 4]
    writer.result()


def test_messages_scale_with_batches_and_not_with_items(svc, q):
    words = np.array([f"word {number}" for number in range(10_000)], np.dtypes.StringDType())
    before = svc.stats()["messages"]
    putting = in_background(lambda: [q.enqueue_batch(part) for part in np.split(words, 20)])
    received = [word for _ in range(20) for word in q.dequeue_batch(500)]
    putting.result()
    assert received == words.tolist()
    assert svc.stats()["messages"] - before < 400
