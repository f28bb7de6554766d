"""First in, first out; bounds; and the three ways to close."""

import numpy as np
import pytest

import execsvc
from support.waiting import blocked, eventually, in_background, wait_for_stats

MIB = 2**20


def test_small_and_large_items_keep_one_order(q):
    sizes = [1, 100_000, 0, 4000, 5000, 300_000, 2]
    for size in sizes:
        q.enqueue(np.zeros(size))
    assert [len(q.dequeue()) for _ in sizes] == sizes


def test_blocked_readers_are_served_in_order_of_arrival(q):
    calls = [blocked(q, call) for call in (q.dequeue, q.reader(prefetch=0).get, q.dequeue)]
    q.enqueue_batch(np.arange(3))
    assert [call.result() for call in calls] == [0, 1, 2]


def test_blocked_writers_are_admitted_in_order_of_arrival(svc, name):
    q = svc.queue(name, capacity=1)
    q.enqueue(0)
    calls = [blocked(q, q.enqueue, number) for number in (1, 2, 3)]
    assert [q.dequeue() for _ in range(4)] == [0, 1, 2, 3]
    assert [call.result() for call in calls] == [None] * 3


def test_small_item_does_not_overtake_a_large_one_that_waits_for_room(svc, name):
    q = svc.queue(name, max_bytes=MIB)
    q.enqueue(np.zeros(600_000, np.uint8))
    blocked(q, q.enqueue, np.zeros(700_000, np.uint8))
    blocked(q, q.enqueue, np.zeros(1, np.uint8))
    assert [len(q.dequeue()) for _ in range(3)] == [600_000, 700_000, 1]


def test_cancelling_a_large_waiter_admits_the_small_one_behind_it(svc, name):
    q, token = svc.queue(name, max_bytes=MIB), svc.cancel_token()
    q.enqueue(np.zeros(600_000, np.uint8))
    large = blocked(q, q.enqueue, np.zeros(700_000, np.uint8), cancel=token)
    small = blocked(q, q.enqueue, np.zeros(1, np.uint8))
    token.cancel()
    assert type(large.exception()) is execsvc.CancelledError
    small.result()
    assert len(q.dequeue()) + len(q.dequeue()) == 600_001


@pytest.mark.parametrize("timeout", [0, 0.02])
def test_call_that_times_out_changes_nothing(svc, name, timeout):
    q = svc.queue(name, capacity=1)
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue(timeout=timeout)
    q.enqueue("in", timeout=0)
    with pytest.raises(execsvc.DeadlineExceededError) as caught:
        q.enqueue("out", timeout=timeout)
    assert caught.value.enqueued == 0
    assert q.dequeue(timeout=0) == "in"
    assert q.size() == 0


def test_item_of_exactly_max_bytes_fits_and_a_larger_one_is_refused_at_once(svc, name):
    q = svc.queue(name, max_bytes=MIB)
    q.enqueue(np.zeros(MIB, np.uint8), timeout=0)
    too_large = np.zeros(MIB + 1, np.uint8)
    with q.writer() as writer:
        for call in [
            lambda: q.enqueue(too_large),
            lambda: q.enqueue(too_large.tobytes()),
            lambda: q.enqueue_batch(too_large[None]),
            lambda: q.enqueue_batch({"text": ["x" * (MIB + 1)], "id": np.arange(1)}),
            lambda: writer.put(too_large),
            lambda: writer.reserve(execsvc.Spec("uint8", too_large.shape)).__enter__(),
        ]:
            error = in_background(call).exception()
            assert type(error) is execsvc.ResourceExhaustedError
            assert "max_bytes" in str(error)
    assert q.size() == 1


def test_close_refuses_new_items_and_keeps_stored_ones(q):
    q.enqueue("stored")
    q.close()
    q.close()
    assert q.is_closed()
    with pytest.raises(execsvc.QueueClosedError):
        q.enqueue("late")
    assert q.dequeue() == "stored"
    with pytest.raises(execsvc.QueueClosedError):
        q.dequeue()


def test_close_admits_writers_that_were_already_waiting(svc, name):
    q = svc.queue(name, capacity=1)
    calls = [blocked(q, q.enqueue_batch, np.arange(3)), blocked(q, q.enqueue, 3)]
    q.close()
    assert list(q) == [0, 1, 2, 3]
    assert [call.result() for call in calls] == [None, None]


def test_close_can_cancel_writers_that_were_waiting(svc, name):
    q = svc.queue(name, capacity=2)
    calls = [blocked(q, q.enqueue_batch, np.arange(3)), blocked(q, q.enqueue, 3)]
    q.close(cancel_pending_enqueues=True)
    assert [type(call.exception()) for call in calls] == [execsvc.QueueClosedError] * 2
    assert [call.exception().enqueued for call in calls] == [2, 0]
    assert list(q) == [0, 1]


@pytest.mark.parametrize("session", [False, True], ids=["queue", "reader"])
def test_close_with_an_error_aborts_iteration_after_the_last_item(q, session):
    q.enqueue_batch(np.arange(3))
    q.close(error="the camera fell off")
    with pytest.raises(execsvc.QueueClosedError):
        q.enqueue(3)
    items = iter(q.reader() if session else q)
    assert [next(items) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(execsvc.AbortedError, match="the camera fell off"):
        next(items)


@pytest.mark.parametrize(
    ("why", "ending"), [(None, execsvc.QueueClosedError), ("why", execsvc.AbortedError)]
)
def test_close_wakes_every_blocked_reader(q, why, ending):
    calls = [blocked(q, q.dequeue), blocked(q, q.dequeue_batch, 2), blocked(q, q.reader().get)]
    q.close(error=why)
    assert [type(call.exception()) for call in calls] == [ending] * 3


def test_iteration_waits_for_items_until_the_close(q):
    loop = blocked(q, list, q)
    for item in (None, 0, "last"):
        q.enqueue(item)
    wait_for_stats(q, dequeued=3, waiting_dequeues=1)
    q.close()
    assert loop.result() == [None, 0, "last"]


def test_closed_queue_does_not_end_while_a_reader_holds_items(q):
    q.enqueue_batch(np.arange(3))
    q.close()
    with q.reader(prefetch=8) as reader:
        assert reader.get() == 0
        wait_for_stats(q, leased=2)
        loop = blocked(q, list, q)
    assert loop.result() == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("interruption", ["timeout", "token"])
@pytest.mark.parametrize("session", [False, True], ids=["dequeue", "reader"])
def test_gets_that_keep_giving_up_receive_each_item_once(svc, target, q, session, interruption):
    gave_up = 0

    def produce():
        with execsvc.connect(target) as other:
            queue = other.queue(q.name)
            for number in range(1000):
                if number % 20 == 0:
                    eventually(lambda seen=gave_up: gave_up > seen)
                queue.enqueue(number)
            queue.close()

    producer = in_background(produce)
    get, received = q.reader().get if session else q.dequeue, []
    with pytest.raises(execsvc.QueueClosedError):
        while not (producer.done() and producer.result()):
            try:
                if interruption == "timeout":
                    received.append(get(timeout=0.001))
                else:
                    received.append(get(cancel=svc.cancel_token(timeout=0.001)))
            except (execsvc.DeadlineExceededError, execsvc.CancelledError):
                gave_up += 1
    assert received == list(range(1000))


def test_enqueues_that_race_their_deadline_are_in_exactly_when_they_return(svc, name):
    q = svc.queue(name, capacity=1)
    admitted = []
    consumer = in_background(list, q)
    for number in range(500):
        try:
            q.enqueue(number, timeout=number % 5 * 0.0001)
            admitted.append(number)
        except execsvc.DeadlineExceededError:
            pass
    q.close()
    assert consumer.result() == admitted != []
