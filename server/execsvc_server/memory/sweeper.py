"""Gives memory back to the system once a burst is over."""

import contextlib
import ctypes
from typing import NoReturn

import trio

from execsvc_server.memory.arena import Arena
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.cycles import CycleCollector
from execsvc_server.runtime.reactor import Reactor

_SWEEP_SECONDS = 1.0
_IDLE_SLOT_SECONDS = 2.0
_WORTH_TRIMMING_BYTES = 4 * 2**20


async def sweep_memory(reactor: Reactor, budget: Budget, arena: Arena | None) -> NoReturn:
    cycles = CycleCollector()
    while True:
        # An idle daemon sleeps here, with no timer running.
        if arena is None or not arena.has_warm_slots:
            await reactor.worked.wait()
        reactor.worked = trio.Event()
        await trio.sleep(_SWEEP_SECONDS)
        # An idle daemon never collects by itself.
        was_full = cycles.collect()
        if arena is not None and (idle := arena.take_idle(_IDLE_SLOT_SECONDS)):
            await trio.to_thread.run_sync(arena.drop_pages, idle)
            arena.recycle(idle)
        # A steady load has no peaks, but its gaps in the heap add up all the same.
        if was_full or budget.peak - budget.used > max(_WORTH_TRIMMING_BYTES, budget.used // 2):
            budget.peak = budget.used
            await trio.to_thread.run_sync(_trim_heap)


def _trim_heap() -> None:
    # glibc keeps freed pages that lie between live ones. Other C libraries lack the call.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
