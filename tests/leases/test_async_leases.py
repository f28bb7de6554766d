"""Leases on the async face."""

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.leases import BRIEF, filled


async def queue_of(svc, name, *items, **settings):
    q = await svc.queue(name, **settings)
    for item in items:
        await q.enqueue(item)
    return q


@on_both_loops
async def test_lease_is_nacked_extended_and_forwarded(loop, target, name, durable):
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, filled(7), durable=durable)
        out = await svc.queue(f"{name}-out", durable=durable)
        with pytest.raises(KeyError):
            async with q.lease() as lease:
                assert not lease.item.flags.writeable
                raise KeyError("k")
        lease = await q.lease()
        assert (lease.attempt, lease.error) == (2, "KeyError: 'k'")
        await lease.nack(delay=BRIEF)
        async with q.lease() as lease:
            await lease.extend(60)
            await lease.ack(forward=(out, lease.item + 1), id=1)
        await q.join(timeout=0)
        (result,) = await out.peek()
        assert result.id == 1 and np.array_equal(result.item, filled(8))


@on_both_loops
async def test_batches_dead_letters_and_the_loop(loop, target, name, durable):
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, *"abcd", durable=durable, max_attempts=1)
        async with q.lease_batch(2) as leases:
            await leases.extend(60)
            await leases[0].nack("no")
        await (await q.lease_batch(1)).nack()
        assert await (await svc.queue(q.dead_letter)).redrive() == 2
        await q.close()
        seen = []
        async for lease in q.leases():
            async with lease:
                seen.append(lease.item)
        assert seen == list("dac")


@on_both_loops
async def test_exit_after_expiry_is_an_error(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, "a")
        with pytest.raises(execsvc.FailedPreconditionError):
            async with q.lease(ttl=BRIEF):
                await loop.wait_for_stats(q, size=1)


@on_both_loops
async def test_cancelled_block_returns_its_lease_at_once(loop, target, name, durable):
    async def work():
        async with q.lease(ttl=None) as lease:
            kept.append(lease)
            await loop.sleep(60)

    kept = []
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, "a", durable=durable)
        while not kept:
            await loop.within(BRIEF, work())
        assert await q.dequeue(timeout=10) == "a"


@on_both_loops
async def test_lease_dropped_unsettled_goes_back(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, "a")
        await q.lease(ttl=None)
        assert await q.dequeue(timeout=10) == "a"


@on_both_loops
async def test_cancelled_forward_that_waits_does_neither_half(loop, target, name, durable):
    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, "a", durable=durable)
        out = await queue_of(svc, f"{name}-out", "old", capacity=1, durable=durable)
        lease = await q.lease()
        await loop.within(BRIEF, lease.ack(forward=(out, "cancelled")))
        await loop.wait_for_stats(out, waiting_enqueues=0)
        assert await out.dequeue() == "old"
        await lease.ack(forward=(out, "again"))
        assert [each.item for each in await out.peek(5)] == ["again"]
        await q.join(timeout=0)


@pytest.mark.sampled
@on_both_loops
async def test_cancelled_wait_spends_no_attempt(loop, target, name, durable):
    async def take():
        return await q.lease(ttl=None)

    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, *range(15), durable=durable)
        attempts, seconds = [], 0.00001
        while len(attempts) < 15:
            lease = await loop.within(seconds, take())
            seconds = 0.00001 if lease else 2 * seconds
            if lease:
                attempts.append(lease.attempt)
                await lease.ack()
        assert attempts == [1] * 15


@pytest.mark.sampled
@on_both_loops
async def test_cancellation_at_any_moment_forwards_each_item_once(loop, target, name, durable):
    async def step():
        async with q.lease(ttl=None) as lease:
            await lease.ack(forward=(out, lease.item))

    async with execsvc.aconnect(target) as svc:
        q = await queue_of(svc, name, *range(15), durable=durable)
        out = await svc.queue(f"{name}-out", durable=durable)
        await q.close()
        with pytest.raises(execsvc.QueueClosedError):
            for turn in range(10_000):
                await loop.within(0.00002 * 1.6 ** (turn % 16), step())
        await out.close()
        assert sorted([item async for item in out]) == list(range(15))


@on_both_loops
async def test_a_loop_over_leases_ends_with_its_timeout_or_token(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        for limit in ({"timeout": 0.01}, {"cancel": svc.cancel_token(timeout=0.01)}):
            with pytest.raises(execsvc.DeadlineExceededError):
                await anext(q.leases(**limit))
