"""A heap of timers that knows no clock."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator

Callback = Callable[[], None]

_LEAST_WORTH_COMPACTING = 64


class Timer:
    __slots__ = ("_timers", "callback")

    def __init__(self, timers: "Timers", callback: Callback) -> None:
        self._timers = timers
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        if self.callback is not None:
            self.callback = None
            self._timers.live -= 1


class Timers:
    def __init__(self) -> None:
        self.live = 0
        self.earliest = math.inf
        """No timer is due before this."""
        self._heap: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def add(self, when: float, callback: Callback) -> Timer:
        # Most timers are cancelled long before they are due, and would otherwise pile up.
        if len(self._heap) > 2 * self.live + _LEAST_WORTH_COMPACTING:
            self._heap = [entry for entry in self._heap if entry[2].callback is not None]
            heapq.heapify(self._heap)
        timer = Timer(self, callback)
        heapq.heappush(self._heap, (when, next(self._order), timer))
        self.live += 1
        self.earliest = min(self.earliest, when)
        return timer

    def next_time(self) -> float:
        while self._heap and self._heap[0][2].callback is None:
            heapq.heappop(self._heap)
        self.earliest = self._heap[0][0] if self._heap else math.inf
        return self.earliest

    def due(self, now: float) -> Iterator[Callback]:
        while self.next_time() <= now:
            timer = heapq.heappop(self._heap)[2]
            callback = timer.callback
            assert callback is not None
            timer.cancel()
            yield callback
