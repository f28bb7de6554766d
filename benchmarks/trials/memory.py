"""What the daemon holds when idle, after a burst and over a long run."""

import dataclasses
import itertools
import time
from collections.abc import Iterator
from functools import partial
from multiprocessing.synchronize import Barrier

from benchmarks.trials.channel import Channel
from benchmarks.trials.channels_execsvc import Sessions, client
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import ALTERNATING_MARKS, PAYLOADS, check_ends
from benchmarks.trials.processes import SPAWN, run_together
from benchmarks.trials.procfs import cpu_seconds, megabytes_held

BURST_BYTES = 10**9
LONG_RUN_SAMPLES = 10
SETTLE_SECONDS = 0.5


def idle(effort: Effort) -> Figures:
    """A daemon with one client, after an item and an op have loaded what they need."""
    svc = client("local")
    item = PAYLOADS["1 KiB"].filled(1)
    queue = svc.queue("items")
    queue.enqueue(item)
    check_ends(svc.stream().run("add", queue.dequeue(), item).result(), 2)
    time.sleep(SETTLE_SECONDS)
    before = cpu_seconds(svc.pid)
    time.sleep(effort.idle_seconds)
    busy_seconds = cpu_seconds(svc.pid) - before
    return {"MB": megabytes_held(svc.pid), "% of a core": 100 * busy_seconds / effort.idle_seconds}


def burst(effort: Effort) -> Figures:
    """Queue a gigabyte, drain it, and wait with the writer and the reader still open."""
    frame = PAYLOADS["6.2 MB"]
    count = -(-BURST_BYTES // frame.nbytes)
    channel = Sessions(dataclasses.replace(frame, capacity=count))
    both = SPAWN.Barrier(2)
    _, figures = run_together(
        partial(_send_burst, channel, count, both),
        partial(_drain_burst, channel, count, both, client("local").pid, effort.idle_seconds),
    )
    return figures


def long_run(effort: Effort) -> Figures:
    """The most that memory rises above its level at a tenth of the items."""
    channel = Sessions(PAYLOADS["1 KiB"])
    count = effort.long_run_items
    _, (first, *later) = run_together(
        partial(_send_all, channel, count),
        partial(_receive_and_sample, channel, count, client("local").pid),
    )
    return {"MB": max(first, *later) - first}


def _marks(count: int) -> Iterator[int]:
    return itertools.islice(itertools.cycle(ALTERNATING_MARKS), count)


def _send_burst(channel: Channel, count: int, both: Barrier) -> None:
    with channel.sending() as send:
        for mark in _marks(count):
            send(mark)
        both.wait()
        both.wait()


def _drain_burst(
    channel: Channel, count: int, both: Barrier, daemon_pid: int, idle_seconds: float
) -> Figures:
    both.wait()
    time.sleep(SETTLE_SECONDS)
    full = megabytes_held(daemon_pid)
    with channel.receiving() as receive:
        for mark in _marks(count):
            check_ends(receive(), mark)
        time.sleep(idle_seconds)
        drained = megabytes_held(daemon_pid)
        both.wait()
    return {"MB when full": full, "MB": drained}


def _send_all(channel: Channel, count: int) -> None:
    with channel.sending() as send:
        for mark in _marks(count):
            send(mark)


def _receive_and_sample(channel: Channel, count: int, daemon_pid: int) -> list[float]:
    marks = _marks(count)
    samples = []
    with channel.receiving() as receive:
        for _ in range(LONG_RUN_SAMPLES):
            for mark in itertools.islice(marks, count // LONG_RUN_SAMPLES):
                check_ends(receive(), mark)
            samples.append(megabytes_held(daemon_pid))
    return samples
