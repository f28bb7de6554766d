"""Reader sessions: fetching ahead, giving back, and sharing a queue."""

import time

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import blocked, eventually, in_background, wait_for_stats


def test_reader_iterates_until_the_end(q):
    q.enqueue_batch(np.arange(1000))
    q.close()
    with q.reader() as reader:
        assert reader.get() == 0
        assert list(reader) == list(range(1, 1000))
        with pytest.raises(execsvc.QueueClosedError):
            reader.get()
    wait_for_stats(q, dequeued=1000, leased=0)


@pytest.mark.parametrize("prefetch", [0, 1, 5])
def test_prefetch_leases_that_many_items_ahead(q, prefetch):
    q.enqueue_batch(np.arange(20))
    with q.reader(prefetch) as reader:
        assert reader.get() == 0
        wait_for_stats(q, leased=prefetch, size=19 - prefetch)


@pytest.mark.parametrize("width", [1, 10_000])
@pytest.mark.parametrize("ending", ["close", "exception", "dropped", "client closed"])
def test_items_fetched_ahead_go_back_to_the_head_in_order(target, q, ending, width):
    q.enqueue_batch(np.arange(20).repeat(width).reshape(20, width))
    with execsvc.connect(target) as other:
        reader = other.queue(q.name).reader(prefetch=8)
        assert [reader.get()[0] for _ in range(3)] == [0, 1, 2]
        eventually(lambda: q.stats()["leased"] > 3)
        if ending == "close":
            reader.close()
            assert q.size() == 17
        elif ending == "exception":
            with pytest.raises(ZeroDivisionError), reader:
                raise ZeroDivisionError
        elif ending == "dropped":
            del reader
        else:
            other.close()
        wait_for_stats(q, leased=0, size=17)
    assert q.dequeue_batch(17)[:, -1].tolist() == list(range(3, 20))


def test_fetching_ahead_frees_capacity(svc, name):
    q = svc.queue(name, capacity=2)
    putting = blocked(q, q.enqueue_batch, np.arange(7))
    with q.reader(prefetch=4) as reader:
        reader.get()
        putting.result()
    assert q.dequeue_batch(6, timeout=0).tolist() == [1, 2, 3, 4, 5, 6]


def test_reader_that_timed_out_takes_nothing_until_it_asks_again(q):
    with q.reader(prefetch=8) as reader:
        with pytest.raises(execsvc.DeadlineExceededError):
            reader.get(timeout=0.01)
        q.enqueue_batch(np.arange(2))
        assert q.dequeue(timeout=0) == 0
        assert reader.get(timeout=0) == 1


@pytest.mark.parametrize("prefetch", ["auto", 0, 4])
def test_get_without_waiting_answers_from_the_state_of_the_queue(q, prefetch):
    with q.reader(prefetch) as reader:
        for _ in range(3):
            q.enqueue_batch(np.arange(30))
            assert [reader.get(timeout=0) for _ in range(30)] == list(range(30))
            with pytest.raises(execsvc.DeadlineExceededError):
                reader.get(timeout=0)


def test_stalled_reader_gives_back_what_it_fetched_and_can_resume(target, q):
    q.enqueue_batch(np.arange(600))
    with q.reader() as stalled, execsvc.connect(target) as other:
        assert [stalled.get() for _ in range(500)] == list(range(500))
        rest = other.queue(q.name).dequeue_batch(100, timeout=10)
        assert rest.tolist() == list(range(500, 600))
        q.enqueue("later")
        assert stalled.get() == "later"


def test_stalled_reader_does_not_keep_items_that_arrive_later(q):
    q.enqueue_batch(np.arange(200))
    with q.reader() as stalled:
        assert [stalled.get() for _ in range(200)] == list(range(200))
        q.enqueue("later")
        assert q.dequeue(timeout=10) == "later"


def test_stalled_reader_does_not_keep_a_closed_queue_from_ending(q):
    q.enqueue_batch(np.arange(300))
    q.close()
    with q.reader() as stalled:
        assert [stalled.get() for _ in range(200)] == list(range(200))
        assert sorted(in_background(list, q).result()) == list(range(200, 300))


def test_slow_reader_fetches_nothing_ahead(q):
    q.enqueue_batch(np.arange(50))
    with q.reader() as reader:
        for number in range(8):
            assert reader.get() == number
            assert q.stats()["leased"] <= 1
            time.sleep(0.01)  # The work done on each item.


def test_waiting_readers_take_turns(q):
    with q.reader(prefetch=4) as first, q.reader(prefetch=4) as second:
        waiting = [blocked(q, first.get), blocked(q, second.get)]
        q.enqueue_batch(np.arange(2))
        assert [call.result() for call in waiting] == [0, 1]
        wait_for_stats(q, waiting_dequeues=2)
        q.enqueue_batch(np.arange(2, 6))
        shares = [[reader.get(timeout=10) for _ in range(2)] for reader in (first, second)]
    assert sorted(shares) == [[2, 4], [3, 5]]


def test_threads_that_share_a_reader_get_each_item_once(q):
    q.enqueue_batch(np.arange(1000))
    with q.reader() as reader:
        loops = [in_background(list, reader) for _ in range(3)]
        q.close()
        assert sorted(item for loop in loops for item in loop.result()) == list(range(1000))


@pytest.mark.slow
def test_processes_that_share_a_queue_get_each_item_once_in_its_writers_order(svc, name):
    def produce(q, numbers):
        with q.writer() as writer:
            for number in numbers:
                writer.put(np.full(10_000 if number % 25 < 2 else 1, number))

    def consume(q):
        with q.reader(prefetch=8) as reader:
            for item in reader:
                print(item[-1])

    q = svc.queue(name, capacity=16)
    with Child(consume, q) as first, Child(consume, q) as second:
        wait_for_stats(q, waiting_dequeues=2)
        with (
            Child(produce, q, range(0, 2000, 2)) as even,
            Child(produce, q, range(1, 2000, 2)) as odd,
        ):
            even.finish()
            odd.finish()
        q.close()
        shares = [list(map(int, child.remaining_lines())) for child in (first, second)]
    assert sorted(shares[0] + shares[1]) == list(range(2000))
    for share in shares:
        assert share
        for parity in (0, 1):
            from_one_writer = [number for number in share if number % 2 == parity]
            assert from_one_writer == sorted(from_one_writer)


def test_closed_reader_refuses_to_get(q):
    q.enqueue_batch(np.arange(3))
    with q.reader(prefetch=4) as reader:
        reader.get()
    with pytest.raises(execsvc.FailedPreconditionError):
        reader.get()
    assert q.size() == 2


def test_bad_reader_arguments_are_refused(q):
    for argument, value in [("prefetch", -1), ("prefetch", "lots"), ("arrays", "jax")]:
        with pytest.raises(execsvc.InvalidArgumentError, match=argument):
            q.reader(**{argument: value})
