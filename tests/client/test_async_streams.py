"""Streams and tokens on the async face."""

import pickle
import threading

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops


@on_both_loops
async def test_submitting_is_a_plain_call_and_results_are_awaited(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        async with svc.stream() as s:
            x = s.tensor(np.arange(300_000))
            s.enqueue(q, s.run("max", np.array(2) * x + 1))
            back = s.dequeue_batch(q, 1)
        assert back.ready()
        assert (await back.result()).tolist() == [599_999]


@on_both_loops
async def test_an_implicit_fetch_is_a_type_error(loop, daemon):
    async with execsvc.aconnect(daemon.unix) as svc, svc.stream() as s:
        x = s.tensor(1)
        for fetch in (bool, int, float, np.asarray):
            with pytest.raises(TypeError, match="await"):
                fetch(x)


@on_both_loops
async def test_a_shape_that_depends_on_data_is_a_type_error_until_awaited(loop, daemon):
    async with execsvc.aconnect(daemon.unix) as svc, svc.stream() as s:
        values = s.run("unique_values", np.array([1, 1, 2]))
        assert values.dtype == np.int64
        with pytest.raises(TypeError, match="await"):
            _ = values.shape
        await values.wait()
        assert values.shape == (2,)


@on_both_loops
async def test_nodes_past_in_flight_wait_in_the_client_until_drained(loop, target, name):
    async with execsvc.aconnect(target) as svc, svc.stream(in_flight=2) as s:
        q = await svc.queue(name)
        total, array = s.dequeue(q), np.zeros(50_000)
        for number in range(20):
            array[:] = number
            total = total + array
        elsewhere = svc.stream().run("max", total)
        with pytest.raises(execsvc.DeadlineExceededError):
            await s.drain(timeout=0.02)
        await q.enqueue(np.float64(10))
        await s.drain()
        assert await elsewhere.result() == 200


@on_both_loops
async def test_waiting_nodes_go_out_without_another_call(loop, target, name):
    async with execsvc.aconnect(target) as svc, execsvc.aconnect(target) as other:
        q, s = await svc.queue(name), svc.stream(in_flight=2)
        for number in range(20):
            s.enqueue(q, np.array(number))
        assert (await (await other.queue(name)).dequeue_batch(20)).tolist() == list(range(20))


@pytest.mark.slow
async def test_the_client_holds_only_so_many_nodes(daemon, name):
    async with execsvc.aconnect(daemon.unix) as svc:
        s = svc.stream(in_flight=1)
        x = s.dequeue(await svc.queue(name))
        with pytest.raises(execsvc.ResourceExhaustedError, match="drain"):
            for _ in range(1_000_000):
                _ = -x


@on_both_loops
async def test_cancelling_a_stream_covers_nodes_that_wait_in_the_client(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q, s = await svc.queue(name), svc.stream(in_flight=1)
        handles = [s.dequeue(q), *(s.enqueue(q, number) for number in range(5))]
        s.cancel()
        for call in (handles[-1].result, svc.sync):
            with pytest.raises(execsvc.CancelledError):
                await call()
        assert await s.tensor(1).result() == 1
        assert await q.size() == 0


@on_both_loops
async def test_a_deadline_or_token_reaches_a_node_that_waits_in_the_client(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q, token = await svc.queue(name), svc.cancel_token()
        for limits, kind in [
            ({"timeout": 0.01}, execsvc.DeadlineExceededError),
            ({"cancel": token}, execsvc.CancelledError),
        ]:
            s = svc.stream(in_flight=1)
            ahead, doomed = s.dequeue(q), s.enqueue(q, "never", **limits)
            if "cancel" in limits:
                token.cancel()
            with pytest.raises(kind):
                await doomed.result()
            await q.enqueue("open")
            assert await ahead.result() == "open"
            with pytest.raises(kind):
                await s.sync()
            assert await q.size() == 0


@on_both_loops
async def test_a_cancelled_task_cancels_the_streams_whose_blocks_it_leaves(loop, target, name):
    async def wait_in_a_block():
        async with svc.stream() as s:
            s.dequeue(q)

    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        await loop.within(0.02, wait_in_a_block())
        await q.enqueue("later")
        assert await q.size() == 1
        await svc.sync()


@on_both_loops
async def test_a_cancelled_fetch_leaves_its_node_waiting(loop, target, name):
    async with execsvc.aconnect(target) as svc, svc.stream() as s:
        q = await svc.queue(name)
        item = s.dequeue(q)
        assert await loop.within(0.01, item.result()) is None
        await q.enqueue("later")
        assert await item.result() == "later"


@on_both_loops
async def test_a_token_cancelled_elsewhere_ends_calls_and_calls_back_on_the_loop(
    loop, target, name
):
    async def wait():
        with pytest.raises(execsvc.CancelledError):
            await q.dequeue(cancel=child)

    async def cancel():
        await loop.wait_for_stats(q, waiting_dequeues=1)
        assert not child.cancelled()
        pickle.loads(pickle.dumps(token)).cancel()

    async with execsvc.aconnect(target) as svc:
        q, token, threads = await svc.queue(name), svc.cancel_token(), []
        child = token.child()
        child.on_cancel(lambda: threads.append("undone"))()
        child.on_cancel(lambda: threads.append(threading.current_thread()))
        await loop.together(wait(), cancel())
        await loop.eventually(lambda: threads)
        assert threads == [threading.current_thread()]
        assert child.cancelled()


@on_both_loops
async def test_a_tokens_deadline_ends_a_call(loop, target, name):
    async with execsvc.aconnect(target) as svc:
        q = await svc.queue(name)
        with pytest.raises(execsvc.DeadlineExceededError):
            await q.dequeue(cancel=svc.cancel_token(timeout=0.01))
