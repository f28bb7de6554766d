"""Decides when the cycle collector runs, since nobody is served while it does."""

import gc
import sys
import time

# Above what a full window holds, so that items in passing are never walked by the collector.
_ALLOCATIONS_PER_COLLECTION = 10_000
_NEVER = 2**30
# A full collection walks every queued item: 0.4 s for a million.
_CHEAP_BLOCKS = 300_000
_SOONEST_SECONDS = 5
_LATEST_SECONDS = 600
_REST_PER_SECOND_OF_WORK = 1000


def take_over_collecting() -> None:
    # What start-up made lives for ever, so spare the collector from walking it.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 0, _NEVER)


class CycleCollector:
    def __init__(self) -> None:
        self._blocks_at_start = self._surviving_blocks = sys.getallocatedblocks()
        self._latest = time.monotonic()
        self._rest: float = _SOONEST_SECONDS

    def collect(self) -> bool:
        """Returns whether it took in the old generation, where departed clients' cycles lie."""
        if not self._is_full_collection_due(time.monotonic() - self._latest):
            gc.collect(1)
            return False
        began = time.thread_time()
        blocks = sys.getallocatedblocks()
        gc.collect()
        self._surviving_blocks = sys.getallocatedblocks()
        # Time that went on garbage was well spent, and is no reason to wait longer.
        wasted = (time.thread_time() - began) * self._surviving_blocks / max(1, blocks)
        self._latest = time.monotonic()
        self._rest = max(_SOONEST_SECONDS, _REST_PER_SECOND_OF_WORK * wasted)
        return True

    def _is_full_collection_due(self, rested: float) -> bool:
        if rested <= self._rest:
            return rested > _LATEST_SECONDS
        blocks = sys.getallocatedblocks()
        is_cheap = blocks - self._blocks_at_start < _CHEAP_BLOCKS
        return is_cheap or rested > _LATEST_SECONDS or blocks > 2 * self._surviving_blocks
