"""Many callers at once, and callers who poll."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trio

import execsvc
from execsvc.wire.limits import INLINE_BYTES, MAX_OPEN_TRANSFERS
from support.waiting import eventually


@pytest.mark.slow
async def test_more_uploads_at_once_than_the_daemon_keeps_open(daemon, name):
    count = MAX_OPEN_TRANSFERS + 200
    async with execsvc.aconnect(daemon.tcp) as svc:
        q = await svc.queue(name, capacity=count)
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(q.enqueue, np.zeros(INLINE_BYTES, "uint8"))
        assert await q.size() == count
        await q.delete()


@pytest.mark.slow
def test_children_made_during_a_cancellation_are_all_cancelled(svc):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            for _ in range(5):
                parent = svc.cancel_token()
                children = [parent.child() for _ in range(500)]
                more = pool.submit(lambda parent=parent: [parent.child() for _ in range(200)])
                parent.cancel()
                assert all(child.cancelled() for child in children + more.result())
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.slow
def test_polling_a_handle_or_a_token_notices_a_frozen_daemon(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix, keep_alive=0.5) as svc:
        handle = svc.stream().dequeue(svc.queue("empty"))
        told = []
        svc.cancel_token().on_cancel(lambda: told.append(True))
        os.kill(daemon.pid, signal.SIGSTOP)
        eventually(lambda: handle.ready() and told)
        with pytest.raises(execsvc.UnavailableError, match="keep_alive"):
            handle.result()


@pytest.mark.slow
async def test_gets_cancelled_at_once_leave_no_shared_memory_in_use(start_daemon):
    async with execsvc.aconnect(start_daemon().unix) as svc:
        q = await svc.queue("empty")
        async with q.reader() as reader:
            for _ in range(200):
                with trio.move_on_after(0.0001):
                    await reader.get()
        assert (await svc.stats())["shared_memory"]["used"] == 0


def test_one_token_on_two_streams_lets_neither_take_what_the_other_gives_back(svc, name):
    q, token = svc.queue(name), svc.cancel_token()
    behind, ahead = svc.stream(cancel=token), svc.stream(cancel=token)
    q.enqueue(1)
    ahead.dequeue_batch(q, 5)
    behind.dequeue(q)
    token.cancel()
    assert q.dequeue(timeout=0) == 1
