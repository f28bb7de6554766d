"""Several writers and as many readers on one queue, each in a process of its own."""

import time
from collections import Counter
from functools import partial
from multiprocessing.synchronize import Barrier

from benchmarks.trials.channels_execsvc import Sessions
from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.payloads import PAYLOADS, Array
from benchmarks.trials.processes import SPAWN, run_together

WARM_UP_MARK = 0  # every other item is marked with its writer's number
PUTS_PER_LOOK_AT_THE_CLOCK = 16


def measure(effort: Effort, size: str, count: int) -> Figures:
    """The rate of them all, and the smallest share of any writer and of any reader."""
    channel = Sessions(PAYLOADS[size])
    everyone, writers = SPAWN.Barrier(2 * count), SPAWN.Barrier(count)
    numbers = range(1, count + 1)
    results = run_together(
        *(partial(_write, channel, n, everyone, writers, effort.timed_seconds) for n in numbers),
        *[partial(_read, channel, everyone)] * count,
    )
    written, starts = zip(*results[:count], strict=True)
    read, ends = zip(*results[count:], strict=True)
    if (arrived := sum(read, Counter())) != dict(zip(numbers, written, strict=True)):
        raise WrongResult(f"the writers sent {written} items, and {dict(arrived)} arrived")
    even_share = sum(written) / count
    return {
        "items/s": sum(written) / (max(ends) - min(starts)),
        "% for a writer": 100 * min(written) / even_share,
        "% for a reader": 100 * min(marks.total() for marks in read) / even_share,
    }


def _write(
    channel: Sessions, number: int, everyone: Barrier, writers: Barrier, seconds: float
) -> tuple[int, float]:
    queue, payload = channel.queue(), channel.payload
    array, warm_up = payload.filled(number), payload.filled(WARM_UP_MARK)
    with queue.writer() as writer:
        everyone.wait()
        for _ in range(payload.capacity):
            writer.put(warm_up)
        writer.flush()
        writers.wait()
        start = time.monotonic()
        sent = 0
        while time.monotonic() - start < seconds:
            for _ in range(PUTS_PER_LOOK_AT_THE_CLOCK):
                writer.put(array)
            sent += PUTS_PER_LOOK_AT_THE_CLOCK
    if writers.wait() == 0:
        queue.close()
    everyone.wait()
    return sent, start


def _read(channel: Sessions, everyone: Barrier) -> tuple[Counter[float], float]:
    with channel.queue().reader() as reader:
        everyone.wait()
        marks = Counter(map(_mark, reader))
        end = time.monotonic()
    # A process that exits would take CPU time from those that still read.
    everyone.wait()
    del marks[WARM_UP_MARK]
    return marks, end


def _mark(array: Array) -> float:
    if (first := array.item(0)) != array.item(-1):
        raise WrongResult(f"an item arrived as {first} ... {array.item(-1)}")
    return first
