"""Items with an id go in once."""

import numpy as np
import pytest

import execsvc
from support.leases import counts, drain, filled
from support.waiting import blocked, in_background


def test_id_is_dropped_while_stored_leased_and_after_the_ack(q):
    q.enqueue("first", id="job")
    q.enqueue("while stored", id="job")
    with q.lease() as lease:
        q.enqueue("while leased", id="job")
    q.enqueue("after the ack", id="job")
    assert (lease.item, drain(q)) == ("first", [])
    assert counts(q, "duplicates") == (3,)


def test_ids_that_only_look_alike_are_distinct(q):
    ids = [
        1,
        "1",
        "01",
        "1.0",
        0,
        -1,
        2**63 - 1,
        -(2**63),
        "a",
        "A",
        "a ",
        "a\0b",
        "a\0c",
        "é" * 255,
    ]
    for _ in range(2):
        for each in ids:
            q.enqueue(each, id=each)
    q.enqueue("the same as 1", id=np.int64(1))
    assert [each.id for each in q.peek(99)] == drain(q) == ids


def test_items_without_an_id_and_other_queues_are_unaffected(new_queue):
    q, other = new_queue("a", "a"), new_queue()
    for queue in (q, other):
        queue.enqueue("b", id=1)
    assert (drain(q), drain(other)) == (["a", "a", "b"], ["b"])


def test_window_remembers_the_last_ids_only(new_queue):
    q = new_queue(dedupe_window=2)
    for each in "abacab":
        q.enqueue(each, id=each)
        q.enqueue("no id")
    assert [item for item in drain(q) if item != "no id"] == list("abcab")


def test_every_way_in_dedupes_against_every_other(q):
    q.enqueue_batch(np.arange(4), ids=["a", "b", "a", "c"])
    with q.writer(window=2) as writer:
        for number, each in enumerate("bdddde", start=4):
            writer.put(np.int64(number), id=each)
        with writer.reserve(execsvc.Spec("uint8", (200_000,)), id="e") as item:
            item[:] = 0
    q.enqueue_batch(np.array([10, 11]), ids=np.array(["c", "f"]))
    assert drain(q) == [0, 1, 3, 5, 9, 11]


def test_duplicate_needs_no_room(new_queue):
    q = new_queue(capacity=1)
    q.enqueue("a", id=1)
    q.enqueue("b", id=1, timeout=0)
    assert drain(q) == ["a"]


def test_duplicates_count_as_accepted_in_an_errors_tally(new_queue):
    q = new_queue(capacity=2)
    with pytest.raises(execsvc.DeadlineExceededError) as caught:
        q.enqueue_batch(np.arange(5), ids=[1, 1, 2, 3, 4], timeout=0)
    assert caught.value.enqueued == 3


def test_enqueue_that_failed_does_not_spend_its_id(new_queue):
    q = new_queue("fills it", capacity=1, max_bytes=1000)
    with pytest.raises(execsvc.DeadlineExceededError):
        q.enqueue("timed out", id=1, timeout=0)
    with pytest.raises(execsvc.ResourceExhaustedError):
        q.enqueue(filled(7), id=1)
    q.dequeue()
    q.enqueue("retried", id=1)
    assert drain(q) == ["retried"]


def test_twin_of_a_waiting_enqueue_goes_in_if_that_is_cancelled(svc, new_queue):
    q, token = new_queue("fills it", capacity=1), svc.cancel_token()
    first = blocked(q, q.enqueue, "first", id=1, cancel=token)
    second = blocked(q, q.enqueue, "second", id=1)
    token.cancel()
    assert type(first.exception()) is execsvc.CancelledError
    assert [q.dequeue(timeout=10) for _ in range(2)] == ["fills it", "second"]
    second.result()


def test_racing_writers_put_each_id_once(new_queue):
    def produce():
        with q.writer() as writer:
            for number in range(200):
                writer.put(number, id=number)

    q = new_queue(capacity=16, writers=3)
    producers = [in_background(produce) for _ in range(3)]
    with q.reader() as reader:
        assert list(reader) == list(range(200))
    assert [each.result() for each in producers] == [None] * 3


def test_queue_made_again_has_forgotten_its_ids(svc, q, durable):
    q.enqueue("old", id=1)
    q.delete()
    again = svc.queue(q.name, durable=durable)
    again.enqueue("new", id=1)
    assert drain(again) == ["new"]


def test_bad_ids_are_refused(svc, name):
    q = svc.queue(name)
    for bad in ("", "x" * 256, b"a", 1.5, True, (1,), 2**64, -(2**63) - 1, "\udcff"):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"\bid\b"):
            q.enqueue("a", id=bad)
            pytest.fail(f"{bad!r} was accepted")
    for bad in ([1], [1, 2, 3], [1, ""], "ab", 7):
        with pytest.raises(execsvc.InvalidArgumentError, match=r"\bids?\b"):
            q.enqueue_batch(np.arange(2), ids=bad)
            pytest.fail(f"{bad!r} was accepted")
    assert q.size() == 0
