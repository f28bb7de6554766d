"""Bounds the threads that one client's streams use at once."""

from collections import deque
from typing import TYPE_CHECKING

from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback, Timer

if TYPE_CHECKING:
    from execsvc_server.tracing.recorder import Recorder


class ThreadShare:
    """A scheduler whose work past the limit waits its turn. No kernel waits for another."""

    def __init__(self, scheduler: Scheduler, limit: int) -> None:
        self.now = scheduler.now
        self._scheduler = scheduler
        self._free = limit
        self._waiting: deque[tuple[Callback, Callback]] = deque()

    @property
    def trace(self) -> "Recorder | None":
        return self._scheduler.trace

    def soon(self, callback: Callback) -> None:
        self._scheduler.soon(callback)

    def later(self, seconds: float, callback: Callback) -> Timer:
        return self._scheduler.later(seconds, callback)

    def post(self, callback: Callback) -> None:
        self._scheduler.post(callback)

    def in_thread(self, work: Callback, then: Callback) -> None:
        def returned() -> None:
            self._free += 1
            if self._waiting:
                self.in_thread(*self._waiting.popleft())
            then()

        if self._free:
            self._free -= 1
            self._scheduler.in_thread(work, returned)
        else:
            self._waiting.append((work, then))
