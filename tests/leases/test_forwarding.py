"""`ack(forward=...)`: both halves happen, or neither."""

import contextlib

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, counts, drain, filled
from support.processes import Child
from support.waiting import blocked, eventually, in_background, wait_for_stats


def assert_still_held(q, lease):
    assert counts(q, "size", "leased", "dequeued") == (0, 1, 0)
    lease.ack()
    assert counts(q, "size", "leased", "dequeued") == (0, 0, 1)


@pytest.mark.parametrize("sink_is_durable", [False, True])
def test_forward_acks_and_enqueues(new_queue, sink_is_durable):
    q, out = new_queue("a"), new_queue(durable=sink_is_durable, order="priority")
    with q.lease() as lease:
        lease.ack(forward=(out, {"result": filled(7)}), id="a-done", priority=-2)
        assert counts(q, "leased", "dequeued") == (0, 1)
    with out.lease(timeout=0) as result:
        assert (result.id, result.priority, result.attempt) == ("a-done", -2, 1)
        assert np.array_equal(result.item["result"], filled(7))


def test_leased_item_itself_can_be_forwarded(new_queue):
    q, out = new_queue(filled(7)), new_queue()
    with q.lease() as lease:
        lease.ack(forward=(out, lease.item))
    forwarded = out.dequeue(timeout=0)
    forwarded += 1
    assert (forwarded == 8).all() and (lease.item == 7).all()


def test_second_ack_forwards_nothing_more(new_queue):
    q, out = new_queue("a"), new_queue()
    lease = q.lease()
    lease.ack(forward=(out, "once"))
    with contextlib.suppress(execsvc.FailedPreconditionError):
        lease.ack(forward=(out, "twice"))
    assert drain(out) == ["once"]


def test_forward_after_a_plain_ack_is_not_dropped_in_silence(new_queue):
    q, out = new_queue("a"), new_queue()
    lease = q.lease()
    lease.ack()
    with pytest.raises(execsvc.FailedPreconditionError):
        lease.ack(forward=(out, "result"))


def test_forward_after_expiry_enqueues_nothing_and_spends_no_id(new_queue):
    q, out = new_queue("a"), new_queue()
    stale = q.lease(ttl=BRIEF)
    with q.lease(timeout=10) as fresh:
        with pytest.raises(execsvc.FailedPreconditionError):
            stale.ack(forward=(out, "stale"), id="a")
        fresh.ack(forward=(out, "fresh"), id="a")
    assert drain(out) == ["fresh"]


def test_forward_of_a_duplicate_still_acks(new_queue):
    q, out = new_queue("a"), new_queue()
    out.enqueue("first", id=1)
    q.lease().ack(forward=(out, "second"), id=1)
    assert counts(q, "size", "leased", "dequeued") == (0, 0, 1)
    assert drain(out) == ["first"]


def test_forward_waits_for_room_and_its_lease_cannot_expire_meanwhile(svc, name):
    q, out = svc.queue(name), svc.queue(f"{name}-out", capacity=1)
    q.enqueue_batch(np.arange(2))
    out.enqueue("old")
    lease, witness = q.lease(ttl=0.3), q.lease(ttl=0.3)
    forwarding = blocked(out, lease.ack, forward=(out, "new"))
    assert q.dequeue(timeout=10) == witness.item
    assert out.dequeue() == "old"
    forwarding.result()
    assert counts(q, "size", "leased") == (0, 0)
    assert drain(out) == ["new"]


def test_lease_can_expire_again_after_a_failed_forward(svc, name):
    q, out = svc.queue(name), svc.queue(f"{name}-out", capacity=1)
    q.enqueue("a")
    out.enqueue("old")
    lease = q.lease(ttl=0.2)
    with pytest.raises(execsvc.DeadlineExceededError):
        lease.ack(forward=(out, "new"), timeout=0.25)
    assert q.dequeue(timeout=10) == "a"


@pytest.mark.parametrize("timeout", [0, BRIEF])
def test_forward_that_times_out_leaves_the_lease_held(new_queue, timeout):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    lease = q.lease()
    with pytest.raises(execsvc.DeadlineExceededError):
        lease.ack(forward=(out, "new"), id=1, timeout=timeout)
    assert drain(out) == ["old"]
    lease.ack(forward=(out, "again"), id=1, timeout=0)
    assert (drain(q), drain(out)) == ([], ["again"])


@pytest.mark.parametrize(
    ("end", "error"),
    [
        (lambda out, token: token.cancel(), execsvc.CancelledError),
        (lambda out, token: out.close(cancel_pending_enqueues=True), execsvc.QueueClosedError),
        (lambda out, token: out.delete(), execsvc.NotFoundError),
    ],
    ids=["cancelled", "closed", "deleted"],
)
def test_forward_that_fails_waiting_or_at_once_leaves_the_lease_held(svc, new_queue, end, error):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    lease, token = q.lease(), svc.cancel_token()
    forwarding = blocked(out, lease.ack, forward=(out, "new"), cancel=token)
    end(out, token)
    assert type(forwarding.exception()) is error
    with pytest.raises(error):
        lease.ack(forward=(out, "new"), cancel=token)
    assert_still_held(q, lease)


def test_forward_that_waits_goes_in_after_a_plain_close(new_queue):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    forwarding = blocked(out, q.lease().ack, forward=(out, "new"))
    out.close()
    assert list(out) == ["old", "new"]
    forwarding.result()
    q.join(timeout=0)


def test_item_that_the_sink_refuses_leaves_the_lease_held(new_queue):
    q, out = new_queue("a"), new_queue(spec=execsvc.Spec("uint8", (None,)), max_bytes=100)
    lease = q.lease()
    for item, keywords, error in [
        ("not an array", {}, execsvc.InvalidArgumentError),
        (lambda: 0, {}, execsvc.InvalidArgumentError),
        (filled(1), {}, execsvc.ResourceExhaustedError),
        (filled(1, 1), {"priority": 1}, execsvc.InvalidArgumentError),
        (filled(1, 1), {"id": ""}, execsvc.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            lease.ack(forward=(out, item), **keywords)
    assert out.size() == 0
    assert_still_held(q, lease)


def test_failed_forward_inside_the_block_nacks(new_queue):
    q, out = new_queue("a"), new_queue()
    out.close()
    with pytest.raises(execsvc.QueueClosedError), q.lease() as lease:
        lease.ack(forward=(out, "new"))
    assert drain(q) == ["a"]


def test_forward_to_the_same_full_queue_never_waits(new_queue):
    q = new_queue("a", capacity=1)
    lease = q.lease()
    q.enqueue("b")
    waiting = blocked(q, q.enqueue, "c")
    lease.ack(forward=(q, "a again"), timeout=10)
    assert sorted(q.dequeue(timeout=10) for _ in range(3)) == ["a again", "b", "c"]
    waiting.result()


def test_join_sees_no_gap_in_a_chain_of_forwards_to_the_same_queue(new_queue):
    q = new_queue(10)
    joining = in_background(q.join)
    for left in range(10, 0, -1):
        q.lease().ack(forward=(q, left - 1))
    with q.lease() as last:
        assert last.item == 0 and not joining.done()
    joining.result()


def test_forward_to_a_queue_that_drops_never_waits(new_queue):
    q, out = new_queue("a"), new_queue("old", capacity=1, on_full="drop_oldest")
    q.lease().ack(forward=(out, "new"), timeout=0)
    assert (drain(q), drain(out)) == ([], ["new"])


def test_forward_takes_a_queue_of_another_client_of_the_same_daemon(daemon, new_queue):
    q, out = new_queue("a", "b"), new_queue()
    for target in (daemon.unix, daemon.tcp):
        with execsvc.connect(target) as other:
            q.lease().ack(forward=(other.queue(out.name), target))
    assert drain(out) == [daemon.unix, daemon.tcp]


def test_forward_to_another_daemon_is_refused_though_the_name_exists_here(
    private_svc, daemon, name
):
    with execsvc.connect(daemon.unix) as elsewhere:
        foreign = elsewhere.queue(name)
        namesake, q = private_svc.queue(name), private_svc.queue("q")
        q.enqueue("a")
        lease = q.lease()
        with pytest.raises((execsvc.InvalidArgumentError, execsvc.NotFoundError)):
            lease.ack(forward=(foreign, "new"))
        assert (foreign.size(), namesake.size()) == (0, 0)
        assert_still_held(q, lease)


def test_deleting_the_source_of_a_waiting_forward_is_all_or_nothing(new_queue):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    forwarding = blocked(out, q.lease().ack, forward=(out, "new"))
    q.delete()
    assert out.dequeue() == "old"
    failed = forwarding.exception() is not None
    assert drain(out) == ([] if failed else ["new"])


def test_nack_from_another_thread_during_a_forward_never_gives_both(new_queue):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    lease = q.lease()
    forwarding = blocked(out, lease.ack, forward=(out, "new"))
    nacking = in_background(lease.nack)
    eventually(nacking.done)
    assert out.dequeue() == "old"
    forwarded = forwarding.exception() is None
    assert (drain(q), drain(out)) == (([], ["new"]) if forwarded else (["a"], []))
    assert (nacking.exception() is None) != forwarded


def test_holder_killed_while_its_forward_waits_does_neither_half(new_queue):
    def forward(q, out):
        q.lease(ttl=60).ack(forward=(out, np.ones(200_000)))

    q, out = new_queue("a"), new_queue("old", capacity=1)
    with Child(forward, q, out) as holder:
        wait_for_stats(out, waiting_enqueues=1)
        holder.kill()
        assert q.dequeue(timeout=10) == "a"
    assert drain(out) == ["old"]


def test_heartbeat_may_extend_a_lease_whose_forward_waits(new_queue):
    q, out = new_queue("a"), new_queue("old", capacity=1)
    lease = q.lease()
    forwarding = blocked(out, lease.ack, forward=(out, "new"))
    lease.extend(60)
    assert out.dequeue() == "old"
    forwarding.result()


def test_lease_nacked_during_a_forward_that_then_fails_is_not_stranded(svc, new_queue):
    q, out, token = new_queue("a"), new_queue("old", capacity=1), svc.cancel_token()
    with q.lease(ttl=None) as lease:
        forwarding = blocked(out, lease.ack, forward=(out, "new"), cancel=token)
        with contextlib.suppress(execsvc.FailedPreconditionError):
            lease.nack()
        token.cancel()
        assert forwarding.exception()
    assert counts(q, "leased") == (0,)
