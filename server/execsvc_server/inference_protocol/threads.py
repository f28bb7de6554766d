"""Lets only a few bodies be worked on at once.

Each such thread competes with the loop for the interpreter's lock, so a crowd of them would keep
health checks waiting and finish no sooner.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

from execsvc_server.runtime.jobs import Event, Steps, in_thread
from execsvc_server.runtime.reactor import Reactor

T = TypeVar("T")

_MAX_THREADS = 2


class Threads:
    def __init__(self, reactor: Reactor) -> None:
        self._reactor = reactor
        self._busy = 0
        self._line: dict[Event, None] = {}

    def run(self, work: Callable[[], T], keeps: object = None) -> Steps[T]:
        """`keeps` lives until the thread is done, even if the job is cancelled before."""
        if self._busy < _MAX_THREADS:
            self._busy += 1
        else:
            turn = Event()
            self._line[turn] = None
            try:
                yield turn
            finally:
                self._line.pop(turn, None)
        return (yield from in_thread(self._reactor, work, functools.partial(self._pass_on, keeps)))

    def _pass_on(self, _keeps: object) -> None:
        if self._line:
            next(iter(self._line)).set()
        else:
            self._busy -= 1


threads_of = functools.cache(Threads)
