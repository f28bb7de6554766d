"""Kinds and cells on the async face."""

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.leases import BRIEF, filled


@on_both_loops
async def test_ids_and_priorities_go_in_every_way(loop, target, name, durable):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name, durable=durable, order="priority", writers=1)
        assert (q.durable, q.order, q.writers) == (durable, "priority", 1)
        await q.enqueue(np.int64(4), id="d", priority=4)
        await q.enqueue_batch(np.array([3, 9]), ids=["c", "d"], priority=[3, 0])
        async with q.writer() as writer:
            await writer.put(np.int64(9), id="c")
            await writer.put(np.int64(2), id="b", priority=2)
            async with writer.reserve(execsvc.Spec("int64", ()), id="a", priority=1) as item:
                item[...] = 1
        assert [item async for item in q] == [1, 2, 3, 4]


@on_both_loops
async def test_cancelled_writer_aborts_a_counted_queue(loop, target, name, durable):
    async def produce():
        async with writer:
            await loop.sleep(60)

    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name, durable=durable, writers=1)
        writer = q.writer()
        await writer.put("a")
        await loop.within(BRIEF, produce())
        assert await q.dequeue() == "a"
        with pytest.raises(execsvc.AbortedError):
            await q.dequeue()


@on_both_loops
async def test_exclusive_queue_that_drops_goes_with_its_client(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        async with execsvc.aconnect(target) as creator:
            mine = await creator.queue(name, exclusive=True, capacity=1, on_full="drop_oldest")
            await mine.enqueue_batch(np.arange(3))
            q = await svc.queue(name)
            assert await q.dequeue() == 2
        with pytest.raises(execsvc.NotFoundError):
            await q.dequeue()


@on_both_loops
async def test_cell_is_followed_after_a_cancelled_wait(loop, target, name):
    async def follow():
        version, array = 0, filled(0)
        while array[0] < 9:
            version, array = await cell.get(newer_than=version)
            assert not array.flags.writeable and array.min() == array.max()

    async def publish():
        for number in range(10):
            await cell.set(filled(number))

    async with execsvc.aconnect(target) as svc:
        cell = await svc.latest(name)
        assert await loop.within(BRIEF, cell.get()) is None
        await loop.together(follow(), follow(), publish())
        await cell.delete()
