"""Writer sessions: windows, flushing, counts and `reserve`."""

import numpy as np
import pytest

import execsvc
from execsvc import Spec
from support.item_strategies import assert_same
from support.waiting import blocked, in_background, wait_for_stats

SMALL_AND_LARGE = pytest.mark.parametrize("length", [8, 100_000])


@pytest.mark.sampled
@pytest.mark.parametrize("window", ["auto", 1, 3])
def test_items_of_mixed_sizes_pass_a_small_queue_in_order(svc, name, window):
    q = svc.queue(name, capacity=4)
    items = [np.full(300_000 if number % 17 == 3 else number, number) for number in range(120)]
    received = in_background(lambda: list(q.reader()))
    with q.writer(window) as writer:
        for item in items:
            writer.put(item)
    q.close()
    assert_same(received.result(), items)


@SMALL_AND_LARGE
def test_put_needs_no_later_call_to_be_sent(target, q, length):
    with execsvc.connect(target) as other, q.writer() as writer:
        for number in range(3):
            writer.put(np.full(length, number))
            assert other.queue(q.name).dequeue(timeout=10)[-1] == number


@SMALL_AND_LARGE
def test_put_waits_only_once_the_window_is_full(svc, name, length):
    q = svc.queue(name, capacity=2)
    with q.writer(window=3) as writer:
        for number in range(5):
            writer.put(np.full(length, number), timeout=10)
        wait_for_stats(q, size=2)
        with pytest.raises(execsvc.DeadlineExceededError) as caught:
            writer.put(np.full(length, -1), timeout=0.1)
        assert caught.value.enqueued == 2
        assert q.dequeue()[0] == 0
        writer.put(np.full(length, 5), timeout=10)
        assert q.dequeue_batch(5)[:, 0].tolist() == [1, 2, 3, 4, 5]
    assert q.size() == 0


def test_put_without_waiting_succeeds_while_the_queue_has_room(q):
    with q.writer(window=2) as writer:
        for number in range(50):
            writer.put(number, timeout=0)
    assert q.size() == 50


def test_flush_waits_until_the_queue_has_accepted_everything(svc, name):
    q = svc.queue(name, capacity=2)
    with q.writer(window=8) as writer:
        for number in range(4):
            writer.put(number)
        with pytest.raises(execsvc.DeadlineExceededError) as caught:
            writer.flush(timeout=0.02)
        assert caught.value.enqueued == 2
        assert q.dequeue_batch(2).tolist() == [0, 1]
        writer.flush(timeout=10)
        assert q.dequeue_batch(2, timeout=0).tolist() == [2, 3]


def test_leaving_the_block_waits_for_confirmation_and_leaves_the_queue_open(svc, name):
    q = svc.queue(name, capacity=1)

    def write():
        with q.writer(window=4) as writer:
            writer.put(0)
            writer.put(1)
        return writer

    writing = blocked(q, write)
    with pytest.raises(TimeoutError):
        writing.result(timeout=0.05)
    assert q.dequeue() == 0
    with pytest.raises(execsvc.FailedPreconditionError):
        writing.result().put(2)
    assert (q.size(), q.is_closed()) == (1, False)


@SMALL_AND_LARGE
@pytest.mark.parametrize("cancel", [False, True], ids=["admitting", "cancelling"])
def test_closing_under_a_writer_accepts_a_prefix_that_the_error_counts(svc, name, cancel, length):
    q = svc.queue(name, capacity=2)

    def write():
        with q.writer(window=4) as writer:
            for number in range(100):
                writer.put(np.full(length, number))

    writing = blocked(q, write)
    q.close(cancel_pending_enqueues=cancel)
    received = [item[0] for item in q]
    assert type(writing.exception()) is execsvc.QueueClosedError
    assert received == list(range(writing.exception().enqueued))
    assert len(received) == 2 if cancel else len(received) > 2


def test_count_of_a_timeout_that_ends_the_block_is_final(svc, name):
    q = svc.queue(name, capacity=2)
    with pytest.raises(execsvc.DeadlineExceededError) as caught, q.writer(window=3) as writer:
        for number in range(100):
            writer.put(number, timeout=0.1)
    q.close()
    assert list(q) == list(range(caught.value.enqueued)) == [0, 1]


def test_count_of_a_bad_item_that_ends_the_block_is_what_the_queue_accepted(q):
    with pytest.raises(execsvc.InvalidArgumentError) as caught, q.writer() as writer:
        for item in (0, 1, 2, object()):
            writer.put(item)
    q.close()
    assert list(q) == list(range(caught.value.enqueued))


def test_writer_on_a_deleted_queue_raises_not_found_with_its_count(q):
    with pytest.raises(execsvc.NotFoundError) as caught, q.writer() as writer:
        writer.put(0)
        writer.flush()
        q.delete()
        writer.put(1)
    assert caught.value.enqueued == 1


def test_cancelled_put_adds_nothing_and_the_writer_goes_on(svc, q):
    token = svc.cancel_token()
    token.cancel()
    with q.writer() as writer:
        with pytest.raises(execsvc.CancelledError):
            writer.put("cancelled", cancel=token)
        writer.put("kept")
    assert (q.dequeue(), q.size()) == ("kept", 0)


def test_bad_window_is_refused(q):
    for window in (0, -1, 1.5, "large"):
        with pytest.raises(execsvc.InvalidArgumentError, match="window"):
            q.writer(window)


@SMALL_AND_LARGE
def test_reserved_item_is_enqueued_on_a_clean_exit_in_order_with_puts(q, length):
    with q.writer() as writer:
        writer.put("before")
        with writer.reserve({"image": Spec("int32", (2, length))}, extra={"camera": 3}) as item:
            item["image"][:] = np.arange(length)
            writer.flush()
            assert q.size() == 1
        with writer.reserve(Spec("float32", (length,))) as array:
            array[:] = 0.5
        writer.put("after")
    q.close()
    image = np.tile(np.arange(length, dtype="i4"), (2, 1))
    expected = ["before", {"image": image, "camera": 3}, np.full(length, 0.5, "f4"), "after"]
    assert_same(list(q), expected)


@SMALL_AND_LARGE
def test_exception_discards_the_reserved_item(q, length):
    with q.writer() as writer:
        with pytest.raises(ZeroDivisionError), writer.reserve(Spec("int64", (length,))) as array:
            array[:] = 1
            raise ZeroDivisionError
        with writer.reserve(Spec("int64", (length,))) as array:
            array[:] = 2
    q.close()
    assert_same(list(q), [np.full(length, 2)])


@SMALL_AND_LARGE
def test_reserved_array_cannot_be_written_after_its_block(q, length):
    with q.writer() as writer:
        with writer.reserve(Spec("int64", (length,))) as array:
            array[:] = 1
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 2
    assert (q.dequeue() == 1).all()


def test_reserve_refuses_a_free_dimension_and_what_the_queue_would(svc, name):
    with svc.queue(name, spec=Spec("uint8", (None,))).writer() as writer:
        for spec in (Spec("uint8", (None,)), Spec("int8", (4,))):
            with pytest.raises(execsvc.InvalidArgumentError), writer.reserve(spec):
                pytest.fail("the block ran")


def test_with_no_reader_a_default_window_stays_at_the_capacity(svc, name):
    q, item = svc.queue(name), np.zeros(2)
    writer = q.writer()
    for _ in range(2 * 1024):
        writer.put(item)
    with pytest.raises(execsvc.DeadlineExceededError):
        writer.put(item, timeout=0)
    q.delete()
