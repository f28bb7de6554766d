"""Taking one lease, and the ways in which it ends."""

import gc
import time

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, counts, drain, still_waits
from support.waiting import blocked, in_background, wait_for_stats


def test_clean_exit_acks(q):
    q.enqueue({"job": 1}, id="first")
    with q.lease() as lease:
        assert isinstance(lease, execsvc.Lease)
        assert (lease.item, lease.attempt, lease.id, lease.error) == ({"job": 1}, 1, "first", None)
        assert counts(q, "size", "leased", "dequeued") == (0, 1, 0)
    assert counts(q, "size", "leased", "dequeued") == (0, 0, 1)


def test_exception_puts_the_item_back_at_the_head_with_its_cause(new_queue):
    q = new_queue("a", "b")
    with pytest.raises(ZeroDivisionError), q.lease():
        raise ZeroDivisionError("no divisor")
    with q.lease(timeout=0) as lease:
        assert (lease.item, lease.attempt) == ("a", 2)
        assert lease.error == "ZeroDivisionError: no divisor"


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError("no text")


@pytest.mark.parametrize(
    "error",
    [OSError("bad name \udcff"), ValueError("x" * 20_000_000), UnprintableError(), SystemExit(3)],
    ids=["surrogate", "huge", "unprintable", "exit"],
)
def test_any_exception_comes_out_as_it_is_and_nacks(svc, name, error):
    q = svc.queue(name)
    q.enqueue("a")
    with pytest.raises(type(error)), q.lease():
        raise error
    with q.lease(timeout=5) as lease:
        assert lease.error.startswith(type(error).__name__)


def test_leases_settle_in_any_order_and_return_to_their_places(new_queue):
    q = new_queue(*"abcde")
    a, b, c, d = (q.lease() for _ in range(4))
    d.nack()
    b.ack()
    a.nack()
    c.nack()
    assert drain(q) == list("acde")


def test_exit_after_an_explicit_ack_or_nack_does_nothing(new_queue):
    q = new_queue("a", "b")
    with pytest.raises(KeyError), q.lease() as lease:
        lease.ack()
        lease.ack()
        raise KeyError
    with q.lease() as lease:
        lease.nack()
    assert counts(q, "dequeued", "leased") == (1, 0)
    assert drain(q) == ["b"]


def test_settled_lease_cannot_be_settled_the_other_way_or_extended(new_queue):
    q = new_queue("a", "b")
    acked, nacked = q.lease(), q.lease()
    acked.ack()
    nacked.nack()
    for call in (acked.nack, nacked.ack, lambda: acked.extend(1), lambda: nacked.extend(1)):
        with pytest.raises(execsvc.FailedPreconditionError):
            call()
    assert drain(q) == ["b"]


def test_expired_holder_gets_errors_and_the_next_lease_stays_valid(new_queue):
    q = new_queue("a")
    stale = q.lease(ttl=BRIEF)
    fresh = q.lease(timeout=10)
    assert (fresh.item, fresh.attempt) == ("a", 2)
    assert "expire" in fresh.error
    for call in (stale.ack, stale.nack, lambda: stale.extend(30), stale.ack):
        with pytest.raises(execsvc.FailedPreconditionError, match="expire"):
            call()
    assert counts(q, "size", "leased", "dequeued") == (0, 1, 0)
    fresh.ack()
    assert counts(q, "size", "leased", "dequeued") == (0, 0, 1)


def test_clean_exit_after_expiry_is_an_error_though_nobody_took_the_item(new_queue):
    q = new_queue("a")
    with pytest.raises(execsvc.FailedPreconditionError), q.lease(ttl=BRIEF):
        wait_for_stats(q, size=1)
    assert drain(q) == ["a"]


def test_exception_after_expiry_is_not_replaced(new_queue):
    q = new_queue("a")
    with pytest.raises(KeyError), q.lease(ttl=BRIEF):
        wait_for_stats(q, size=1)
        raise KeyError
    assert drain(q) == ["a"]


@pytest.mark.parametrize("ttl", [60, None])
def test_extend_outlasts_the_first_ttl(svc, name, ttl):
    q = svc.queue(name)
    q.enqueue_batch(np.arange(2))
    extended, witness = q.lease(ttl=0.3), q.lease(ttl=0.3)
    extended.extend(ttl)
    wait_for_stats(q, size=1)
    extended.ack()
    assert drain(q) == [witness.item]


@pytest.mark.parametrize("ttl", [60, None])
def test_extend_counts_from_now_and_so_can_shorten(new_queue, ttl):
    q = new_queue("a")
    lease = q.lease(ttl=ttl)
    lease.extend(BRIEF)
    assert q.dequeue(timeout=10) == "a"


def test_ttl_starts_at_delivery_and_not_at_the_call(svc, name):
    q = svc.queue(name)
    waiting = blocked(q, q.lease, ttl=0.2)
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue(timeout=0.15)
    sent = time.monotonic()
    q.enqueue("a")
    assert waiting.result().item == q.dequeue(timeout=10)
    assert time.monotonic() - sent >= 0.2


def test_delayed_item_counts_in_size_and_lets_others_pass(new_queue):
    q = new_queue("a", "b")
    q.lease().nack(delay=60)
    assert counts(q, "size", "delayed", "leased") == (2, 1, 0)
    assert drain(q) == ["b"]
    assert q.size() == 1


def test_delays_end_in_order_of_time_and_keep_a_closed_queue_going(new_queue):
    q = new_queue("a", "b")
    a, b = q.lease(), q.lease()
    q.close()
    start = time.monotonic()
    a.nack(delay=60)
    b.nack("later", delay=0.05)
    with q.lease(timeout=10) as lease:
        assert time.monotonic() - start >= 0.05
        assert (lease.item, lease.attempt, lease.error) == ("b", 2, "later")
    still_waits(q.dequeue)


def test_lease_dropped_unsettled_goes_back(new_queue):
    q = new_queue("a")
    q.lease(ttl=None)
    gc.collect(0)
    with q.lease(timeout=10) as lease:
        assert (lease.item, lease.attempt) == ("a", 2)


def test_closing_the_client_returns_its_leases(target, new_queue):
    q = new_queue("a")
    with execsvc.connect(target) as client:
        lease = client.queue(q.name).lease(ttl=None)
    assert q.dequeue(timeout=10) == lease.item
    with pytest.raises(execsvc.UnavailableError, match="closed"):
        lease.ack()


def test_readers_that_give_items_back_count_no_attempt(new_queue):
    q = new_queue("a", "b", max_attempts=1)
    with q.reader(prefetch=2) as reader:
        reader.get()
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue_batch(2, timeout=BRIEF)
    with q.lease(timeout=10) as lease:
        assert (lease.item, lease.attempt) == ("b", 1)


def test_lease_frees_capacity_and_a_nack_may_overfill(new_queue):
    q = new_queue("a", capacity=1)
    lease = q.lease()
    q.enqueue("b", timeout=0)
    lease.nack()
    assert q.size() == 2
    assert q.dequeue() == "a"
    still_waits(q.enqueue, "c")


def test_closed_queue_ends_only_when_its_last_lease_is_acked(new_queue):
    q = new_queue("a")
    first = q.lease()
    q.close()
    waiting = blocked(q, q.lease)
    first.nack()
    second = waiting.result()
    ending = blocked(q, q.lease)
    second.ack()
    assert type(ending.exception()) is execsvc.QueueClosedError


def test_leases_loop_runs_to_the_end_with_retries(new_queue):
    q = new_queue("a", "b")
    q.close()
    seen = []
    for lease in q.leases(ttl=30):
        with lease:
            seen.append((lease.item, lease.attempt))
            if seen == [("a", 1)]:
                lease.nack()
    assert seen == [("a", 1), ("a", 2), ("b", 1)]


def test_leases_loop_raises_the_error_that_closed_the_queue(q):
    q.close(error="upstream broke")
    with pytest.raises(execsvc.AbortedError, match="upstream broke"):
        list(q.leases())


def test_deleting_a_queue_ends_a_join_and_its_leases_spare_its_namesake(svc, new_queue, durable):
    q = new_queue("a", "b")
    acked, nacked = q.lease(), q.lease()
    joining = in_background(q.join)
    q.delete()
    assert type(joining.exception()) is execsvc.NotFoundError
    successor = svc.queue(q.name, durable=durable)
    successor.enqueue("new")
    acked.ack()
    nacked.nack()
    assert (acked.item, nacked.item) == ("a", "b")
    assert drain(successor) == ["new"]


def test_join_waits_for_stored_leased_and_delayed_items(q):
    q.join(timeout=0)
    q.enqueue("a")
    still_waits(q.join)
    lease = q.lease()
    still_waits(q.join)
    joining = [in_background(q.join) for _ in range(2)]
    lease.nack(delay=BRIEF)
    with q.lease():
        assert not any(each.done() for each in joining)
    assert [each.result() for each in joining] == [None, None]


def test_join_sees_the_acks_of_a_reader_that_stays_open(new_queue):
    q = new_queue(*"abc")
    with q.reader() as reader:
        assert [reader.get() for _ in range(3)] == list("abc")
        q.join(timeout=10)


def test_join_waits_for_items_that_a_batch_has_gathered(new_queue):
    q = new_queue("a")
    batch = blocked(q, q.dequeue_batch, 2)
    still_waits(q.join)
    q.enqueue("b")
    q.join(timeout=10)
    assert batch.result() == ["a", "b"]


def test_threads_that_share_a_client_ack_each_item_once(new_queue):
    def work():
        done = []
        for lease in q.leases():
            with lease:
                if lease.attempt <= lease.item % 3:
                    lease.nack()
                else:
                    done.append(lease.item)
        return done

    q = new_queue(capacity=8)
    workers = [in_background(work) for _ in range(4)]
    with q.writer() as writer:
        for number in range(60):
            writer.put(number)
    q.close()
    assert sorted(number for worker in workers for number in worker.result()) == list(range(60))


def test_ack_that_races_expiry_counts_exactly_when_it_returns(new_queue):
    q = new_queue(*range(20))
    q.close()
    acked = []
    for turn in range(10_000):
        try:
            lease = q.lease(ttl=0.00002 * 1.5 ** (turn % 25), timeout=10)
            lease.ack()
            acked.append(lease.item)
        except execsvc.FailedPreconditionError:
            continue
        except execsvc.QueueClosedError:
            break
    assert sorted(acked) == list(range(20))


@pytest.mark.parametrize("settle", ["ack", "nack"])
def test_settling_that_raises_for_a_timeout_or_token_has_not_happened(svc, new_queue, settle):
    q, token = new_queue("a", "b"), svc.cancel_token()
    token.cancel()
    for limits in ({"timeout": 0}, {"cancel": token}):
        with q.lease() as lease:
            try:
                getattr(lease, settle)(**limits)
            except (execsvc.DeadlineExceededError, execsvc.CancelledError):
                assert counts(q, "leased") == (1,)
            else:
                assert counts(q, "leased") == (0,)


def test_a_loop_over_leases_ends_with_its_timeout_or_token(svc, new_queue):
    q, shutdown = new_queue(), svc.cancel_token()
    loop = blocked(q, list, q.leases(cancel=shutdown))
    shutdown.cancel()
    assert type(loop.exception()) is execsvc.CancelledError
    with pytest.raises(execsvc.DeadlineExceededError):
        next(q.leases(timeout=0))


def test_a_loop_that_never_acks_is_warned(new_queue):
    leases = new_queue("a").leases()
    next(leases)
    with pytest.warns(RuntimeWarning, match="dropped with no ack.*with block") as caught:
        next(leases).ack()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_loop_that_acks_is_not_warned_of_what_another_dropped(new_queue):
    q = new_queue("a", "b")
    dropped = list(q.lease_batch(2))
    del dropped
    q.close()
    for lease in q.leases():
        with lease:
            assert "dropped" in lease.error
    assert counts(q, "dequeued") == (2,)


def test_after_a_restart_errors_say_what_must_be_replaced_or_deleted(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue("q", durable=True)
        q.enqueue("a")
        lease, s = q.lease(), svc.stream()
        q.close()
        daemon.kill()
        with pytest.raises(execsvc.UnavailableError):
            svc.ping()
        daemon.restart()
        for use in (lease.ack, lambda: s.tensor(1)):
            with pytest.raises(execsvc.UnavailableError, match="replace that connection's streams"):
                use()
        with pytest.raises(execsvc.QueueClosedError, match="until it is deleted"):
            q.enqueue("b")
