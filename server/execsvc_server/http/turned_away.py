"""Connections whose last request met an overload, and which are looked at only now and then.

Waking for each refusal takes a core, and its cache, from the model that is already short of both.
Dozens at a time cost a fraction of that.
"""

import functools

from execsvc_server.runtime.poller import READABLE, open_poller
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback

_LOOK_SECONDS = 0.02
_LOOKS_AFTER_THE_LAST_REFUSAL = 50
_SERVED_PER_TURN = 64


class TurnedAway:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._poller = open_poller()
        self._callbacks: dict[int, Callback] = {}
        self._looks_left = 0

    def add(self, descriptor: int, serve: Callback) -> None:
        """Until `discard`, call `serve` at each look that finds it readable, and at the last."""
        if descriptor not in self._callbacks:
            self._poller.register(descriptor, READABLE)
        self._callbacks[descriptor] = serve
        if not self._looks_left:
            self._scheduler.later(_LOOK_SECONDS, self._look)
        self._looks_left = _LOOKS_AFTER_THE_LAST_REFUSAL

    def discard(self, descriptor: int) -> None:
        if self._callbacks.pop(descriptor, None) is not None:
            self._poller.unregister(descriptor)

    def close(self) -> None:
        self._callbacks.clear()
        self._poller.close()

    def _look(self) -> None:
        self._looks_left -= 1
        if self._looks_left and self._callbacks:
            due = [descriptor for descriptor, _ in self._poller.poll(0, len(self._callbacks))]
        else:
            due = list(self._callbacks)
        if self._looks_left:
            self._scheduler.later(_LOOK_SECONDS, self._look)
        self._serve(due)

    def _serve(self, due: list[int]) -> None:
        if rest := due[_SERVED_PER_TURN:]:
            self._scheduler.soon(functools.partial(self._serve, rest))
        for descriptor in due[:_SERVED_PER_TURN]:
            if (serve := self._callbacks.get(descriptor)) is not None:
                serve()
