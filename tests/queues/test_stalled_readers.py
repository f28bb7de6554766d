"""A reader that stalls or slows down does not keep items from one that is idle."""

import itertools
import os
import signal
import time

import numpy as np
import pytest
import trio

import execsvc
from support.processes import Child
from support.waiting import PATIENCE, eventually, in_background, wait_for_stats


def fill(q, count, start=0):
    q.enqueue_batch(np.arange(start, start + count))


def speed_up(q, reader, count):
    """Read quickly, so that the reader comes to fetch far ahead."""
    fill(q, count)
    for _ in range(count):
        reader.get()


def test_items_that_arrive_after_a_long_wait_are_given_back(svc, name):
    q = svc.queue(name, capacity=4000)
    with q.reader() as reader:
        speed_up(q, reader, 3000)
        first = in_background(reader.get)
        with pytest.raises(TimeoutError):
            first.result(0.1)
        fill(q, 100)
        assert first.result() == 0
        rest = [int(q.dequeue(timeout=PATIENCE)) for _ in range(99)]
        assert sorted(rest) == list(range(1, 100))
    assert q.size() == 0


def test_reader_that_slows_down_sheds_what_it_fetched_while_fast(svc, name):
    q = svc.queue(name, capacity=4000)
    fill(q, 4000)
    with q.reader() as reader:
        for _ in range(3000):
            reader.get()
        held = []
        for _ in range(30):
            reader.get()
            time.sleep(0.01)  # The slow work itself.
            held.append(q.stats()["leased"])
    assert min(held) <= 4


@pytest.mark.parametrize("stall", ["stopped", "holding the GIL"])
def test_daemon_takes_items_back_from_a_reader_that_cannot_run(daemon, name, stall):
    def read(q, stall):
        import ctypes

        with q.reader() as reader:
            got = [int(reader.get()) for _ in range(3000)]
            print("stalling")
            if stall == "stopped":
                os.kill(os.getpid(), signal.SIGSTOP)
            else:
                ctypes.PyDLL(None).getchar()
            got += map(int, reader)
        print(*got)

    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue(name, capacity=4000)
        fill(q, 4000)
        with Child(read, q, stall) as child:
            child.expect("stalling")
            wait_for_stats(q, leased=0, size=1000)
            assert q.dequeue_batch(600).tolist() == list(range(3000, 3600))
            q.close()
            child.process.send_signal(signal.SIGCONT)
            child.tell()
            assert child.line().split() == [str(n) for n in [*range(3000), *range(3600, 4000)]]


def test_reader_frozen_again_and_again_loses_and_doubles_nothing(daemon, name):
    def read(q):
        with q.reader() as reader:
            got = [int(reader.get())]
            print("reading")
            got += map(int, reader)
        print(*got)

    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue(name, capacity=10**6)
        fill(q, 1)
        mine, starts = [], itertools.count(1, 20_000)
        with Child(read, q) as child:
            child.expect("reading")
            for start in itertools.islice(starts, 4):
                fill(q, 20_000, start)
                eventually(lambda start=start: q.stats()["dequeued"] > start + 1000)
                child.freeze()
                # It may keep the one item that it was frozen waiting for.
                eventually(lambda: q.stats()["leased"] <= 1)
                if size := q.size():
                    mine += q.dequeue_batch(size).tolist()
                child.process.send_signal(signal.SIGCONT)
            q.close()
            theirs = list(map(int, child.line().split()))
    assert sorted(mine + theirs) == list(range(next(starts)))


def test_statistics_catch_up_with_a_reader_that_keeps_its_prefetch(svc, name):
    q = svc.queue(name)
    fill(q, 50)
    with q.reader(prefetch=100) as reader:
        for _ in range(40):
            reader.get()
        wait_for_stats(q, dequeued=40, leased=10)


async def test_reader_on_an_event_loop_that_is_always_late_still_gets_its_items(daemon, name):
    async def hog():
        while True:
            time.sleep(0.3)  # Longer than the daemon waits for a stalled reader.
            await trio.lowlevel.checkpoint()

    async with execsvc.aconnect(daemon.unix) as svc:
        q = await svc.queue(name)
        await q.enqueue(1)
        async with q.reader() as reader, trio.open_nursery() as nursery:
            nursery.start_soon(hog)
            assert await reader.get() == 1
            nursery.cancel_scope.cancel()
