"""A leased or peeked array is read-only and never changes, and its memory comes back."""

import contextlib
import gc

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, LARGE, churn, dead_letters_of, filled
from support.queue_fixtures import bytes_in_use
from support.waiting import blocked, eventually, wait_for_stats

ALL_PAIRINGS = True


@pytest.mark.parametrize("nbytes", [10, LARGE])
def test_dequeued_array_is_writable_and_a_leased_one_is_not(new_queue, nbytes):
    q = new_queue(*[{"nested": [filled(7, nbytes)]}] * 2)
    dequeued = q.dequeue()["nested"][0]
    dequeued += 1
    lease = q.lease()
    for array in (lease.item["nested"][0], lease.item["nested"][0][1:]):
        with pytest.raises(ValueError, match="read-only"):
            array += 1
    lease.nack()
    assert not q.peek()[0].item["nested"][0].flags.writeable
    with q.lease_batch(1) as (again,):
        assert not again.item["nested"][0].flags.writeable
        assert np.array_equal(again.item["nested"][0], filled(7, nbytes))


def test_holder_that_forces_a_write_does_not_spoil_the_redelivery(new_queue):
    q = new_queue(filled(7))
    lease = q.lease()
    with contextlib.suppress(ValueError):
        lease.item.flags.writeable = True
        lease.item[:] = 0
    lease.nack()
    assert (q.dequeue() == 7).all()


def kept_after_a_nack(q):
    lease = q.lease()
    lease.nack()
    return lease.item


def kept_after_expiry(q):
    lease = q.lease(ttl=BRIEF)
    wait_for_stats(q, leased=0)
    return lease.item


def kept_from_a_peek(q):
    return q.peek()[0].item


def take_by_reader(q):
    with q.reader() as reader:
        return reader.get()


@pytest.mark.sampled
@pytest.mark.parametrize("keep", [kept_after_a_nack, kept_after_expiry, kept_from_a_peek])
def test_kept_view_never_changes_when_the_item_is_dequeued_and_written(
    daemon, svc, new_queue, name, keep
):
    q = new_queue()
    with execsvc.connect(daemon.unix) as other:
        there = other.queue(q.name)
        for sender, take in [(q, q.dequeue), (there, there.dequeue), (there, q.dequeue)]:
            sender.enqueue(filled(7))
            kept = keep(q)[1000:]
            take()[:] = 0
            assert (kept == 7).all()
        there.enqueue(filled(7))
        also_kept = keep(q)
        take_by_reader(there)[:] = 0
        churn(other, name)
    churn(svc, name)
    assert (kept == 7).all() and (also_kept == 7).all()


def test_view_kept_by_a_closed_client_never_changes(svc, target, new_queue, name):
    q = new_queue(filled(7))
    with execsvc.connect(target) as client:
        lease = client.queue(q.name).lease()
        kept = lease.item
    q.dequeue(timeout=10)[:] = 0
    churn(svc, name)
    assert (kept == 7).all()


def test_view_never_changes_when_a_stream_computes_on_the_item(svc, new_queue):
    q = new_queue(filled(7))
    kept = kept_from_a_peek(q)
    with svc.stream() as s:
        tensor = s.dequeue(q)
        tensor += 1
        result = tensor.result()
    assert (result == 8).all() and (kept == 7).all()


def test_view_never_changes_as_its_item_goes_to_the_dead_letters_and_back(svc, new_queue, name):
    q = new_queue(filled(7), max_attempts=1)
    kept = kept_after_a_nack(q)
    dead_letters_of(svc, q).redrive()
    q.dequeue()[:] = 0
    churn(svc, name)
    assert (kept == 7).all()


def test_acked_slice_keeps_its_values_through_later_items(svc, new_queue, name):
    q = new_queue(filled(7))
    with q.lease() as lease:
        kept = lease.item[1000:2000]
    del lease
    for number in range(10):
        q.enqueue(filled(number))
        q.lease().ack()
    churn(svc, name)
    assert (kept == 7).all()


def end_leases_in_every_way(svc, durable, nbytes):
    q = svc.queue("q", durable=durable, max_attempts=2)
    out = svc.queue("out", durable=durable, capacity=1)
    item = filled(7, nbytes)
    q.enqueue_batch(filled(7, (8, nbytes)))
    q.peek(8)
    q.lease().ack(forward=(out, item))
    with pytest.raises(execsvc.DeadlineExceededError), q.lease() as lease:
        lease.ack(forward=(out, item), timeout=0)
    stale = q.lease(ttl=BRIEF)
    wait_for_stats(q, dead_lettered=1)
    with pytest.raises(execsvc.FailedPreconditionError):
        stale.ack(forward=(out, item))
    dead = dead_letters_of(svc, q)
    dead.redrive()
    q.lease().nack(delay=600)
    q.lease_batch(2).ack()
    held = q.lease(ttl=600)
    refused = blocked(out, held.ack, forward=(out, item))
    out.delete()
    assert type(refused.exception()) is execsvc.NotFoundError
    q.delete()
    dead.delete()


def test_every_way_that_a_lease_can_end_gives_its_memory_back(private_svc):
    for durable in (False, True):
        for nbytes in (100, LARGE):
            end_leases_in_every_way(private_svc, durable, nbytes)
    gc.collect()  # The exceptions above keep their frames, and so the arrays.
    eventually(lambda: bytes_in_use(private_svc) == 0, describe=private_svc.stats)


@pytest.mark.slow
def test_acked_items_free_their_memory_long_before_their_ttl(private_svc):
    for durable in (False, True):
        q = private_svc.queue(f"q-{durable}", durable=durable)
        for _ in range(10):
            q.enqueue(filled(7))
            q.lease(ttl=600).nack(delay=0.001)
            q.lease(ttl=600).ack()
    eventually(lambda: bytes_in_use(private_svc) == 0, describe=private_svc.stats)
