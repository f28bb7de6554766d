"""max_attempts, dead-letter queues, peek and redrive."""

import contextlib

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, counts, dead_letters_of, drain, filled
from support.waiting import blocked, in_background, wait_for_stats


def fail(q, count=1):
    for _ in range(count):
        q.lease(timeout=10).nack("failed")


def test_last_attempt_moves_the_item_with_its_id_and_last_error(svc, new_queue, durable):
    q = new_queue(max_attempts=3, order="priority")
    dead = dead_letters_of(svc, q)
    assert (dead.name, dead.durable) == (f"{q.name}.dead", durable)
    q.enqueue(filled(7), id="job", priority=2.5)
    for attempt in (1, 2, 3):
        assert dead.size() == 0
        lease = q.lease(timeout=0)
        assert lease.attempt == attempt
        lease.nack(f"error {attempt}")
    (letter,) = dead.peek(5)
    assert isinstance(letter, execsvc.Peeked)
    assert (letter.id, letter.priority, letter.attempts, letter.error) == ("job", 2.5, 3, "error 3")
    assert np.array_equal(letter.item, filled(7))
    assert counts(q, "size", "leased", "dead_lettered", "dequeued") == (0, 0, 1, 0)


def test_success_on_the_last_attempt_leaves_no_letter(svc, new_queue):
    q = new_queue("a", max_attempts=2)
    fail(q)
    q.lease().ack()
    assert dead_letters_of(svc, q).size() == 0


def test_expiry_a_lost_client_and_a_dropped_lease_each_say_what_happened(svc, target, new_queue):
    q = new_queue(*"abc", max_attempts=1)
    expiring = q.lease(ttl=BRIEF)
    with execsvc.connect(target) as client:
        orphan = client.queue(q.name).lease()
    q.lease()
    q.join(timeout=10)
    errors = {letter.item: letter.error for letter in dead_letters_of(svc, q).peek(5)}
    assert "expire" in errors[expiring.item]
    assert errors[orphan.item] and errors["c"]


def test_delay_does_not_hold_back_a_dead_letter(svc, new_queue):
    q = new_queue("a", max_attempts=1)
    q.lease().nack(delay=60)
    assert drain(dead_letters_of(svc, q)) == ["a"]


def test_last_dead_letter_ends_a_closed_queue_and_wakes_the_letters_reader(svc, new_queue):
    q = new_queue("a", max_attempts=1)
    dead, lease = dead_letters_of(svc, q), q.lease()
    q.close()
    ending, reading = blocked(q, q.lease), blocked(dead, dead.dequeue)
    lease.nack()
    assert type(ending.exception()) is execsvc.QueueClosedError
    assert reading.result() == "a"


def test_letters_go_in_though_their_queue_is_full_and_closed(new_queue):
    dead = new_queue("old", capacity=1, max_bytes=100)
    dead.close()
    q = new_queue(filled(7), max_attempts=1, dead_letter=dead.name)
    fail(q)
    old, letter = drain(dead)
    assert old == "old" and np.array_equal(letter, filled(7))


def test_letters_with_one_id_are_all_kept(new_queue):
    dead = new_queue()
    for item in "ab":
        q = new_queue(max_attempts=1, dead_letter=dead.name)
        q.enqueue(item, id="same")
        fail(q)
    assert drain(dead) == ["a", "b"]


def test_deleted_dead_letter_queue_is_made_again(svc, new_queue, durable):
    q = new_queue("a", max_attempts=1)
    dead_letters_of(svc, q).delete()
    fail(q)
    dead = dead_letters_of(svc, q)
    assert (dead.durable, drain(dead)) == (durable, ["a"])


def test_dead_letter_queue_made_again_with_another_spec_never_breaks_it(svc, new_queue, durable):
    q = new_queue("not an array", max_attempts=1)
    dead_letters_of(svc, q).delete()
    with pytest.raises(execsvc.InvalidArgumentError, match="spec"):
        svc.queue(q.dead_letter, durable=durable, spec=execsvc.Spec("int64", ()))


def test_durable_queues_letters_cannot_be_turned_into_memory(svc, name):
    q = svc.queue(name, durable=True, max_attempts=1)
    dead_letters_of(svc, q).delete()
    with contextlib.suppress(execsvc.InvalidArgumentError):
        assert svc.queue(q.dead_letter).durable


def test_letters_outlive_their_source(svc, new_queue):
    q = new_queue(filled(7), max_attempts=1)
    dead = dead_letters_of(svc, q)
    fail(q)
    q.delete()
    assert np.array_equal(dead.dequeue(timeout=0), filled(7))


def test_queue_in_memory_may_keep_its_letters_on_disk(new_queue):
    dead = new_queue(durable=True)
    q = new_queue(filled(7), durable=False, max_attempts=1, dead_letter=dead.name)
    fail(q)
    q.join(timeout=10)
    assert dead.redrive() == 1
    assert np.array_equal(q.dequeue(timeout=0), filled(7))


def test_letters_can_fail_on_into_a_second_queue(svc, new_queue):
    retries = new_queue(max_attempts=1)
    q = new_queue("a", max_attempts=2, dead_letter=retries.name)
    fail(q, 2)
    fail(retries)
    assert drain(dead_letters_of(svc, retries)) == ["a"]


def test_peek_shows_the_next_items_and_takes_none(new_queue):
    q = new_queue()
    assert q.peek() == []
    q.enqueue_batch(np.arange(4), ids=list("abcd"))
    with q.lease():
        assert [(each.item, each.id) for each in q.peek()] == [(1, "b")]
        assert [(each.attempts, each.error) for each in q.peek(10_000)] == [(0, None)] * 3
    assert drain(q) == [1, 2, 3]


def test_peek_follows_priority_and_works_on_a_closed_queue(new_queue):
    q = new_queue(order="priority")
    q.enqueue_batch(np.arange(5), priority=[3, 1, 2, 1, 0])
    q.close()
    assert [each.item for each in q.peek(4)] == [4, 1, 3, 2]


def test_peek_reaches_far_into_a_backlog(new_queue):
    q = new_queue(capacity=5000)
    q.enqueue_batch(np.arange(5000))
    assert [each.item for each in q.peek(4500)] == list(range(4500))
    assert q.dequeue_batch(5000).tolist() == list(range(5000))


def test_redrive_keeps_id_and_priority_resets_attempts_and_skips_dedupe(svc, new_queue):
    q = new_queue(max_attempts=1, order="priority")
    q.enqueue("a", id="job", priority=7)
    fail(q)
    q.enqueue("b", priority=6)
    dead = dead_letters_of(svc, q)
    assert (dead.redrive(), dead.redrive(), dead.size()) == (1, 0, 0)
    assert q.dequeue() == "b"
    with q.lease(timeout=0) as lease:
        assert (lease.item, lease.id, lease.priority, lease.attempt) == ("a", "job", 7, 1)


@pytest.mark.parametrize("sink_is_durable", [False, True])
def test_redrive_moves_the_first_n_in_order(new_queue, sink_is_durable):
    source, sink = new_queue(*map(filled, range(4))), new_queue(durable=sink_is_durable)
    assert source.redrive(to=sink, n=3) == 3
    assert [(item.min(), item.max()) for item in drain(sink)] == [(0, 0), (1, 1), (2, 2)]
    assert source.redrive(to=sink, n=3) == 1


def test_redrive_waits_for_room_and_leaves_latecomers(new_queue):
    source, sink = new_queue(*"abc"), new_queue(capacity=1)
    moving = blocked(sink, source.redrive, to=sink)
    source.enqueue("late")
    assert [sink.dequeue(timeout=10) for _ in range(3)] == list("abc")
    assert moving.result() == 3
    assert drain(source) == ["late"]


def test_redrive_that_times_out_counts_what_moved_and_keeps_the_rest(new_queue):
    source, sink = new_queue(*"abcd"), new_queue(capacity=2)
    with pytest.raises(execsvc.DeadlineExceededError) as caught:
        source.redrive(to=sink, timeout=0.1)
    moved = drain(sink)
    assert caught.value.enqueued == len(moved) > 0
    assert moved + drain(source) == list("abcd")


@pytest.mark.parametrize(
    ("end", "error"),
    [
        (lambda sink, token: token.cancel(), execsvc.CancelledError),
        (lambda sink, token: sink.close(cancel_pending_enqueues=True), execsvc.QueueClosedError),
        (lambda sink, token: sink.delete(), execsvc.NotFoundError),
    ],
    ids=["cancelled", "closed", "deleted"],
)
def test_redrive_cut_short_leaves_the_rest_as_they_were(svc, new_queue, end, error):
    q, sink = new_queue(*"abc", max_attempts=1), new_queue(capacity=1)
    fail(q, 3)
    dead, token = dead_letters_of(svc, q), svc.cancel_token()
    moving = blocked(sink, dead.redrive, to=sink, cancel=token)
    wait_for_stats(sink, size=1)
    end(sink, token)
    assert (type(moving.exception()), moving.exception().enqueued) == (error, 1)
    left = [(letter.item, letter.attempts, letter.error) for letter in dead.peek(5)]
    assert left == [("b", 1, "failed"), ("c", 1, "failed")]


def test_redrive_stops_at_an_item_that_the_sink_cannot_take(new_queue):
    source = new_queue(filled(1, 1), "text", filled(2, 1))
    sink = new_queue(spec=execsvc.Spec("uint8", (1,)))
    with pytest.raises(execsvc.InvalidArgumentError) as caught:
        source.redrive(to=sink)
    assert caught.value.enqueued == sink.size() == 3 - source.size() <= 1


def test_redrive_ends_though_another_reader_takes_its_items(new_queue):
    source, sink = new_queue(*range(20)), new_queue(capacity=1)
    moving = blocked(sink, source.redrive, to=sink)
    stolen = drain(source)
    moved = [sink.dequeue(timeout=10) for _ in range(20 - len(stolen))]
    assert moving.result() == len(moved)
    assert sorted(stolen + moved) == list(range(20))


def test_two_redrives_at_once_move_each_item_once(new_queue):
    source, sink = new_queue(*range(10)), new_queue(capacity=2)
    moving = [in_background(source.redrive, to=sink) for _ in range(2)]
    assert sorted(sink.dequeue(timeout=10) for _ in range(10)) == list(range(10))
    assert sum(each.result() for each in moving) == 10


def test_redrive_needs_to_be_told_where_unless_one_queue_names_it(new_queue):
    dead = new_queue("a")
    unclear = (execsvc.InvalidArgumentError, execsvc.FailedPreconditionError)
    with pytest.raises(unclear, match="to"):
        dead.redrive()
    sources = [new_queue(max_attempts=1, dead_letter=dead.name) for _ in range(2)]
    with pytest.raises(unclear, match="to"):
        dead.redrive()
    with pytest.raises(execsvc.InvalidArgumentError):
        dead.redrive(to=dead, timeout=5)
    sources[0].delete()
    assert dead.redrive() == sources[1].size() == 1


@pytest.mark.slow
def test_letter_in_a_queue_with_its_own_max_attempts_stays_through_a_restart(
    start_daemon, tmp_path
):
    daemon = start_daemon("--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc:
        retries = svc.queue("retries", durable=True, max_attempts=2)
        q = svc.queue("q", durable=True, max_attempts=2, dead_letter="retries")
        q.enqueue("a")
        fail(q, 2)
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        assert svc.queue(retries.name).dequeue(timeout=1) == "a"
