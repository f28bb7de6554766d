"""Lets a long walk share the loop."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.runtime.scheduler import Scheduler

K = TypeVar("K")
T = TypeVar("T")

_TURN_SECONDS = 0.001


class Pace:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._turn_ends = time.monotonic() + _TURN_SECONDS

    def each(self, things: Iterable[T], visit: Callable[[T], object]) -> Steps[None]:
        """Visit those that are there now. Any of them may have ended before its turn."""
        for thing in list(things):
            if time.monotonic() > self._turn_ends:
                yield from self.rest()
            visit(thing)

    def drain(self, things: dict[K, T], visit: Callable[[K, T], object]) -> Steps[None]:
        """Empty the dict along the way, since freeing a large one at once holds the loop too."""
        while things:
            if time.monotonic() > self._turn_ends:
                yield from self.rest()
            visit(*things.popitem())

    def pause(self) -> Steps[None]:
        if time.monotonic() > self._turn_ends:
            yield from self.rest()

    def rest(self) -> Steps[None]:
        again = Event()
        self._scheduler.soon(again.set)
        yield again
        self._turn_ends = time.monotonic() + _TURN_SECONDS
