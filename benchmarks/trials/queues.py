"""Items from one process to another, through any channel."""

import itertools
import pkgutil
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.synchronize import Barrier
from typing import Any

import numpy as np

from benchmarks.trials.channel import Channel
from benchmarks.trials.measuring import Effort, Figures, WrongResult, seconds_per_call
from benchmarks.trials.payloads import (
    ALTERNATING_MARKS,
    FINAL_MARK,
    PAYLOADS,
    Array,
    Payload,
    SmallObject,
    check_ends,
    check_every_byte,
    check_object,
)
from benchmarks.trials.processes import SPAWN, run_together


def throughput(effort: Effort, kind: str, size: str, sum_every_byte: bool = False) -> Figures:
    """Items a second, from the first send into an empty queue to the last item checked."""
    payload = PAYLOADS[size]
    channel = _open_channel(kind, payload)
    check = check_every_byte if sum_every_byte else check_ends
    if isinstance(payload, SmallObject):
        check = check_object
    return item_rate(effort, channel, payload, check)


def item_rate(
    effort: Effort,
    channel: Channel,
    payload: Payload,
    check: Callable[[Array, int], bool] = check_ends,
    run: Callable[..., list[Any]] = run_together,
    both: Any = None,
) -> Figures:
    """`run` starts the producer and the consumer, and `both` is a barrier that they can share."""
    both = both or SPAWN.Barrier(2)
    (sent, start), (received, end) = run(
        partial(_produce, channel, payload, both, effort.timed_seconds),
        partial(_consume, channel, payload, both, check),
    )
    if sent != received:
        raise WrongResult(f"{sent} items were sent and {received} arrived")
    return {"items/s": received / (end - start)}


def there_and_back(effort: Effort, kind: str, size: str) -> Figures:
    """The mean time for an item to reach another process and for one to come back."""
    payload = PAYLOADS[size]
    there, back = _open_channel(kind, payload), _open_channel(kind, payload)
    both = SPAWN.Barrier(2)
    seconds, _ = run_together(
        partial(_ask, there, back, payload, both, effort.timed_seconds),
        partial(_answer, there, back, both),
    )
    return {"µs": seconds * 1e6}


def copy_into_ring(effort: Effort, size: str) -> Figures:
    """What one thread copies into as many buffers as the queue holds, with no queue at all."""
    payload = PAYLOADS[size]
    arrays = payload.arrays_by_mark()
    ring = [(payload.filled(0), mark) for mark in payload.lap()]

    def copy_one_lap() -> None:
        for buffer, mark in ring:
            np.copyto(buffer, arrays[mark])

    copy_one_lap()
    seconds = seconds_per_call(copy_one_lap, effort.timed_seconds)
    for buffer, mark in ring:
        check_ends(buffer, mark)
    return {"items/s": len(ring) / seconds}


def _open_channel(kind: str, payload: Payload) -> Channel:
    # By name, so that a trial imports only the library that it measures.
    return pkgutil.resolve_name(f"benchmarks.trials.channels_{kind}")(payload)


def _produce(
    channel: Channel, payload: Payload, both: Barrier, seconds: float
) -> tuple[int, float]:
    lap = payload.lap()
    with channel.sending() as send:
        for mark in lap:
            send(mark)
        both.wait()
        # The monotonic clock is the same in every process, so the consumer can stop it.
        start = time.monotonic()
        sent = 0
        while time.monotonic() - start < seconds:
            for mark in lap:
                send(mark)
            sent += len(lap)
        send(FINAL_MARK)
        both.wait()
    return sent + 1, start


def _consume(
    channel: Channel, payload: Payload, both: Barrier, check: Callable[[Array, int], bool]
) -> tuple[int, float]:
    with channel.receiving() as receive:
        for mark in payload.lap():
            check(receive(), mark)
        both.wait()
        received = 0
        for mark in itertools.cycle(ALTERNATING_MARKS):
            received += 1
            if check(receive(), mark):
                break
        end = time.monotonic()
        both.wait()
    return received, end


def _ask(there: Channel, back: Channel, payload: Payload, both: Barrier, seconds: float) -> float:
    marks = itertools.cycle(ALTERNATING_MARKS)
    with there.sending() as send, back.receiving() as receive:

        def round_trip() -> None:
            mark = next(marks)
            send(mark)
            check_ends(receive(), mark)

        for _ in range(payload.capacity):
            round_trip()
        mean_seconds = seconds_per_call(round_trip, seconds)
        send(FINAL_MARK)
        both.wait()
    return mean_seconds


def _answer(there: Channel, back: Channel, both: Barrier) -> None:
    with there.receiving() as receive, back.sending() as send:
        for mark in itertools.cycle(ALTERNATING_MARKS):
            if check_ends(receive(), mark):
                break
            send(mark)
        both.wait()
