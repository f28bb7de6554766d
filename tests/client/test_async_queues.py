"""Connections and queues on the async face."""

import pickle
import threading

import numpy as np
import pytest
import trio

import execsvc
from support.event_loops import on_both_loops


@pytest.mark.sampled
@on_both_loops
async def test_a_local_daemon_serves_until_the_block_ends(loop):
    async with execsvc.aconnect("local", max_memory="9MiB") as svc:
        assert await svc.ping() > 0
        stats = await svc.stats()
        assert (stats["pid"], stats["incarnation"]) == (svc.pid, svc.incarnation)
        assert stats["memory"]["limit"] == 9 * 2**20
    with pytest.raises(execsvc.FailedPreconditionError):
        await svc.ping()
    with pytest.raises(execsvc.UnavailableError):
        await execsvc.aconnect(svc.target)


@on_both_loops
async def test_a_queue_is_filled_drained_closed_and_deleted(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name, capacity=8, spec=execsvc.Spec("int64", ()))
        assert name in await svc.queues()
        await q.enqueue(np.array(0))
        await q.enqueue_batch(np.arange(1, 5))
        await q.close()
        assert (await q.size(), await q.is_closed()) == (5, True)
        assert await q.dequeue() == 0
        assert (await q.dequeue_batch(2)).tolist() == [1, 2]
        assert [item async for item in q] == [3, 4]
        await q.delete()
        with pytest.raises(execsvc.NotFoundError):
            await q.stats()


@on_both_loops
async def test_a_writer_and_a_reader_share_a_client_across_a_small_queue(loop, target, name):
    async def produce():
        async with q.writer() as w:
            for number in range(0, 40, 2):
                await w.put(np.full(3, number))
                async with w.reserve(execsvc.Spec("int64", (100_000,))) as item:
                    item[:] = number + 1
            await w.flush()
        await q.close()

    async def consume():
        async with q.reader() as r:
            items = [await r.get(), *[item async for item in r]]
        assert [np.unique(item).item() for item in items] == list(range(40))

    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name, capacity=2)
        await loop.together(produce(), consume())


@pytest.mark.sampled
@on_both_loops
async def test_tasks_get_their_own_replies_while_one_is_cancelled(loop, target, name):
    async def echo(number):
        q = await svc.queue(f"{name}-{number}")
        for round in range(20):
            await q.enqueue((number, round))
            assert await q.dequeue() == (number, round)

    async with execsvc.aconnect(target) as svc:
        empty = await svc.queue(name)
        await loop.together(loop.within(0.01, empty.dequeue()), *map(echo, range(8)))
        assert (await empty.stats())["waiting_dequeues"] == 0


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["dequeue", "dequeue_batch", "get"])
@on_both_loops
async def test_cancelled_takes_lose_nothing(loop, target, name, how):
    taken, misses = [], 0

    async def consume():
        nonlocal misses
        async with q.reader() as r:
            take = {"dequeue": q.dequeue, "dequeue_batch": lambda: q.dequeue_batch(3), "get": r.get}
            while len(taken) < 150:
                item = await loop.within(misses % 12 * 1e-4, take[how]())
                misses += item is None
                taken.extend([] if item is None else item.ravel().tolist())

    async def produce():
        for number in range(150):
            await loop.eventually(lambda number=number: misses > number // 10)
            await q.enqueue(np.array(number))

    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        await loop.together(consume(), produce())
        await q.close()
        assert taken + [item async for item in q] == list(range(150))


@on_both_loops
async def test_a_cancelled_large_enqueue_is_whole_or_absent(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        for number, seconds in enumerate([0, 0.001, 0.004, 0.015], 1):
            await loop.within(seconds, q.enqueue(np.full(2**24, number, "u1")))
            await q.enqueue("marker")
            if not isinstance(item := await q.dequeue(), str):
                assert (item.size, item.min(), item.max()) == (2**24, number, number)
                assert await q.dequeue() == "marker"


@on_both_loops
async def test_a_cancelled_enqueue_stops_waiting_for_room(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name, capacity=1)
        await q.enqueue("first")
        await loop.within(0.02, q.enqueue("cancelled"))
        with pytest.raises(execsvc.DeadlineExceededError):
            await q.enqueue("late", timeout=0.01)
        await q.close()
        assert [item async for item in q] == ["first"]


@pytest.mark.slow
@on_both_loops
async def test_a_killed_daemon_fails_a_wait_and_the_next_call_reconnects(loop, start_daemon):
    async def wait():
        with pytest.raises(execsvc.UnavailableError):
            await q.dequeue()

    async def kill():
        await loop.wait_for_stats(q, waiting_dequeues=1)
        daemon.kill()

    daemon = start_daemon()
    async with execsvc.aconnect(daemon.unix) as svc:
        q = await svc.queue("q")
        await loop.together(wait(), kill())
        daemon.restart()
        assert await svc.queues() == []


@on_both_loops
async def test_cancelling_a_connect_propagates_and_leaves_no_thread(loop, socket_folder):
    threads = set(threading.enumerate())
    connecting = execsvc.aconnect(f"unix:{socket_folder}/vacant.sock", wait=600)
    assert await loop.within(0.02, connecting) is None
    await loop.eventually(lambda: set(threading.enumerate()) <= threads)


async def test_an_already_cancelled_task_takes_and_adds_nothing(target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        await q.enqueue_batch(np.arange(3))
        async with q.reader(prefetch=3) as r, q.writer() as w:
            assert await r.get() == 0
            for call in (r.get, q.dequeue, lambda: q.enqueue(9), lambda: w.put(9)):
                with trio.CancelScope() as scope:
                    scope.cancel()
                    await call()
                assert scope.cancelled_caught
        await q.close()
        assert [item async for item in q] == [1, 2]


async def test_an_async_queue_unpickles_for_a_blocking_worker(target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        pickle.loads(pickle.dumps(q)).enqueue("hello")
        assert await q.dequeue() == "hello"
