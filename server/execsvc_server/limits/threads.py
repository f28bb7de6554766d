"""Bounds the threads that one client, or one kind of work, uses at once."""

import functools
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from execsvc_server.runtime.jobs import Event, Steps, in_thread
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback, Timer

if TYPE_CHECKING:
    from execsvc_server.tracing.recorder import Recorder

T = TypeVar("T")


class ThreadShare:
    """A scheduler whose work past the limit waits its turn. No kernel waits for another."""

    def __init__(self, scheduler: Scheduler, limit: int) -> None:
        self.now = scheduler.now
        self._scheduler = scheduler
        self._free = limit
        self._waiting: deque[Callback] = deque()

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
                self._waiting.popleft()()
            then()

        if self._free:
            self._free -= 1
            self._scheduler.in_thread(work, returned)
        else:
            self._waiting.append(functools.partial(self.in_thread, work, then))

    def run(self, work: Callable[[], T], keeps: object = None) -> Steps[T]:
        """Work that is cancelled while it waits never starts. Once begun, it holds `keeps`."""
        if not self._free:
            turn = Event()
            self._waiting.append(turn.set)
            try:
                yield turn
            finally:
                if not turn.happened:
                    self._waiting.remove(turn.set)
        return (yield from in_thread(self, work, functools.partial(_let_go, keeps)))


def _let_go(_keeps: object) -> None:
    """Its caller's reference lasted until the thread was done."""
