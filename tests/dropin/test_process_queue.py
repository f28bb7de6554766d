"""ProcessQueue keeps the meaning of multiprocessing.Queue."""

import itertools
import mmap
import multiprocessing
import os
import pickle
import signal
import time
from queue import Empty, Full

import numpy as np
import pytest

import execsvc
from support.waiting import PATIENCE, eventually, in_background

LARGE = 100_000
SPAN = 10**5


def fill(q, items):
    for item in items:
        q.put(item, timeout=PATIENCE)
    return q


def behind_a_large_item(q, items):
    fill(q, [np.ones(LARGE), *items]).get(timeout=PATIENCE)
    return q


def take(q, count):
    return [q.get(timeout=PATIENCE) for _ in range(count)]


def drain(q):
    items = []
    while not q.empty():
        items.append(q.get(timeout=PATIENCE))
    return items


def test_it_has_every_method_of_multiprocessings_queue():
    from multiprocessing.queues import Queue

    q = execsvc.ProcessQueue[int](maxsize=2, ctx=multiprocessing.get_context("spawn"))
    assert [name for name in dir(Queue) if name[0] != "_" and not hasattr(q, name)] == []


@pytest.mark.parametrize("item", [7, np.ones(LARGE)], ids=["small", "large"])
def test_maxsize_is_exact(item):
    q = execsvc.ProcessQueue(3)
    assert (q.qsize(), q.empty(), q.full()) == (0, True, False)
    for _ in range(3):
        q.put_nowait(item)
    assert (q.qsize(), q.empty(), q.full()) == (3, False, True)
    for arguments in [(False,), (False, 60), (True, 0), (True, -1)]:
        with pytest.raises(Full):
            q.put(item, *arguments)
    q.get_nowait()
    assert (q.qsize(), q.full()) == (2, False)
    q.put_nowait(item)
    assert q.full()


def test_items_count_against_maxsize_wherever_they_lie():
    q = behind_a_large_item(execsvc.ProcessQueue(501), range(500))
    take(q, 200)
    fill(q, range(201))
    assert q.qsize() == 501
    with pytest.raises(Full):
        q.put_nowait(0)


def test_maxsize_is_exact_for_producers_together(start):
    def put_until_full():
        with pytest.raises(Full):
            for number in itertools.count():
                q.put_nowait(number)

    q = execsvc.ProcessQueue(300)
    for producer in [start(put_until_full) for _ in range(3)]:
        producer.join(PATIENCE)
    assert len(drain(q)) == 300


@pytest.mark.parametrize("maxsize", [0, -1, 2**70])
def test_without_a_bound_put_never_waits(maxsize):
    q = execsvc.ProcessQueue(maxsize)
    for number in range(5000):
        q.put_nowait(number)
    assert (q.qsize(), q.full()) == (5000, False)
    assert [q.get_nowait() for _ in range(5000)] == list(range(5000))


def test_timeouts_are_waited_out():
    q = execsvc.ProcessQueue(1)
    started = time.monotonic()
    with pytest.raises(Empty):
        q.get(timeout=0.15)
    q.put(0)
    with pytest.raises(Full):
        q.put(1, timeout=0.15)
    assert time.monotonic() - started >= 0.3
    assert q.get(timeout=-1) == 0
    for arguments in [(False,), (False, 60), (True, 0), (True, -1)]:
        with pytest.raises(Empty):
            q.get(*arguments)


@pytest.mark.parametrize("maxsize", [0, 1, 50])
def test_a_stream_arrives_in_order(start, maxsize):
    q = execsvc.ProcessQueue(maxsize)
    start(fill, q, [np.full(LARGE if n % 50 == 0 else 1, n) for n in range(500)])
    assert [int(array[-1]) for array in take(q, 500)] == list(range(500))


@pytest.mark.parametrize("maxsize", [0, 20])
def test_items_of_every_size_keep_their_order_through_a_long_backlog(start, maxsize):
    sizes = np.random.default_rng(0).choice([0, 1000, 30_000, 40_000, 131_000, 132_000], 250)
    items = [bytes([n % 256]) * size for n, size in enumerate([*sorted(sizes), *sizes])]
    q = execsvc.ProcessQueue(maxsize)
    start(fill, q, items)
    eventually(lambda: q.qsize() == (maxsize or len(items)))
    assert take(q, len(items)) == items


@pytest.mark.parametrize("end", ["_exit", "kill"])
def test_what_was_put_outlives_an_abrupt_exit(start, end):
    def put_and_vanish():
        fill(q, [np.ones(LARGE), *range(3000)])
        os._exit(0) if end == "_exit" else os.kill(os.getpid(), signal.SIGKILL)

    q = execsvc.ProcessQueue()
    start(put_and_vanish).join(PATIENCE)
    assert q.qsize() == 3001
    assert q.get_nowait().sum() == LARGE
    assert drain(q) == list(range(3000))


def test_a_consumer_that_exits_leaves_the_rest_in_order(start):
    q = behind_a_large_item(execsvc.ProcessQueue(), range(2000))
    start(take, q, 500).join(PATIENCE)
    assert q.qsize() == 1500
    assert [q.get_nowait() for _ in range(1500)] == list(range(500, 2000))


@pytest.mark.parametrize("pause", ["busy", "frozen"])
def test_a_consumer_that_pauses_hides_nothing_from_another(start, pause):
    def take_some():
        take(q, 500)
        sending.send("taken")
        signal.pause() if pause == "busy" else os.kill(os.getpid(), signal.SIGSTOP)

    q = behind_a_large_item(execsvc.ProcessQueue(), range(600))
    receiving, sending = multiprocessing.Pipe(duplex=False)
    start(take_some)
    assert receiving.poll(PATIENCE)
    assert [q.get_nowait() for _ in range(100)] == list(range(500, 600))
    assert q.empty()


@pytest.mark.parametrize("maxsize", [0, 100])
def test_workers_with_a_sentinel_each_leave_nothing_behind(start, maxsize):
    def work():
        taken = []
        for number in iter(tasks.get, None):
            taken.append(number)
            if number % 400 == 390:
                time.sleep(0.04)  # A long task after many quick ones.
        results.put(taken)

    tasks, results = execsvc.ProcessQueue(maxsize), execsvc.ProcessQueue()
    for _ in range(3):
        start(work)
    fill(tasks, [*range(4000), None, None, None])
    shares = take(results, 3)
    assert sorted(itertools.chain(*shares)) == list(range(4000))
    assert all(share == sorted(share) for share in shares)


@pytest.mark.parametrize("first", [0, bytes(2 * LARGE)], ids=["small", "large"])
def test_a_sentinel_never_overtakes_puts_that_have_returned(start, first):
    def produce():
        while theirs.recv():
            fill(q, [first, *range(50)])
            theirs.send("done")

    q, (ours, theirs) = execsvc.ProcessQueue(), multiprocessing.Pipe()
    start(produce)
    for _ in range(40):
        ours.send("go")
        assert ours.poll(PATIENCE) and ours.recv()
        q.put(None)
        assert take(q, 52) == [first, *range(50), None]


def test_a_long_backlog_of_tiny_items_keeps_its_order():
    items = [f"{number:40}" for number in range(60_000)]
    assert take(fill(execsvc.ProcessQueue(), items), len(items)) == items


def test_close_ends_another_threads_wait():
    q = execsvc.ProcessQueue()
    waiting = in_background(q.get)
    with pytest.raises(Empty):
        q.get(timeout=0.05)
    q.close()
    with pytest.raises(ValueError, match="is closed"):
        waiting.result()


def test_a_quick_consumer_does_not_starve_another(start):
    q = execsvc.ProcessQueue(5000)
    start(fill, q, itertools.count())
    start(take, q, 10**9)
    eventually(lambda: q.get(timeout=PATIENCE) > 10_000)
    numbers = take(q, 50)
    assert numbers == sorted(numbers)


def test_threads_share_a_queue():
    q = execsvc.ProcessQueue(100)
    consumers = [in_background(take, q, 1000) for _ in range(3)]
    for first in (0, 1000, 2000):
        in_background(fill, q, range(first, first + 1000))
    assert sorted(itertools.chain(*(each.result() for each in consumers))) == list(range(3000))


def test_a_blocked_get_does_not_hold_up_another_threads_calls():
    q = execsvc.ProcessQueue()
    waiting = in_background(q.get)
    with pytest.raises(Empty):
        q.get(timeout=0.05)
    with pytest.raises(Empty):
        q.get_nowait()
    q.put("item")
    assert waiting.result() == "item"


@pytest.mark.slow
def test_killing_processes_in_full_flow_costs_each_at_most_its_own_item(start):
    def produce(first):
        fill(q, ((n, bytes(LARGE * 2 if n % 300 == 0 else 9)) for n in range(first, first + SPAN)))

    def consume():
        while True:
            number = q.get()[0]
            seen[number // SPAN][number % SPAN] += 1

    q = execsvc.ProcessQueue(1000)
    seen = [np.frombuffer(mmap.mmap(-1, SPAN), np.uint8) for _ in range(8)]
    for round, counts in enumerate(seen):
        processes = [start(produce, round * SPAN), start(consume), start(consume)]
        eventually(lambda counts=counts: counts[500:1000].any())
        for process in processes[:: 1 if round % 2 else -1]:
            process.kill()
            process.join(PATIENCE)
    for number, _ in drain(q):
        seen[number // SPAN][number % SPAN] += 1
    for counts in seen:
        assert counts.max() == 1
    assert sum((np.trim_zeros(counts, "b") == 0).sum() for counts in seen) <= 2 * len(seen)
    assert drain(fill(q, ["still usable"])) == ["still usable"]


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("size", "count", "period"),
    [(0, 10_000, 0.001), (2 * LARGE, 300, 0.005)],
    ids=["small", "large"],
)
def test_a_signal_handler_may_put_in_the_middle_of_a_put(start, size, count, period):
    def put_from_handler(*_):
        # On a busy machine a put outlasts the period: handlers would nest or follow without end.
        if len(alarms) < count and len(under_way) < 2:
            under_way.append(None)
            q.put((None, bytes(size)))
            alarms.append(under_way.pop())

    def put_from_both():
        signal.signal(signal.SIGALRM, put_from_handler)
        signal.setitimer(signal.ITIMER_REAL, period, period)
        fill(q, ((number, bytes(size)) for number in range(count)))
        signal.setitimer(signal.ITIMER_REAL, 0)
        q.put((len(alarms), None))

    q, alarms, under_way = execsvc.ProcessQueue(), [], []
    start(put_from_both).join(PATIENCE)
    *items, handled = [number for number, _ in drain(q)]
    assert [item for item in items if item is not None] == list(range(count))
    assert items.count(None) == handled > 0


@pytest.mark.parametrize("call", ["put", "get"])
def test_ctrl_c_ends_a_wait_and_leaves_the_queue_usable(start, call):
    def wait_and_carry_on():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            q.put("unwanted") if call == "put" else q.get()
        results.put([drain(q), drain(fill(q, ["later"]))])

    held = ["held"] if call == "put" else []
    q, results = fill(execsvc.ProcessQueue(1), held), execsvc.ProcessQueue()
    start(wait_and_carry_on)
    assert results.get(timeout=PATIENCE) == [held, ["later"]]


def test_close_ends_only_this_process_use(start):
    def put_and_close():
        q.put("last words")
        with pytest.raises(AssertionError, match="not closed"):
            q.join_thread()
        q.cancel_join_thread()
        q.close()
        q.close()
        q.join_thread()
        for call in (q.get, q.get_nowait, lambda: q.put(0), lambda: pickle.dumps(q)):
            with pytest.raises(ValueError, match="is closed"):
                call()

    q = execsvc.ProcessQueue()
    child = start(put_and_close)
    child.join(PATIENCE)
    assert child.exitcode == 0
    assert drain(q) == ["last words"]
