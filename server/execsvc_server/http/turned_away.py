"""Connections whose last request met an overload, and which are looked at only now and then.

Waking for each refusal takes a core, and its cache, from the model that is already short of both.
Dozens at a time cost a fraction of that.
"""

from execsvc_server.runtime.poller import READABLE, open_poller
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback

_LOOK_SECONDS = 0.02
_LOOKS_AFTER_THE_LAST_REFUSAL = 50


class TurnedAway:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._poller = open_poller()
        self._resumers: dict[int, Callback] = {}
        self._looks_left = 0

    def add(self, descriptor: int, resume: Callback) -> None:
        """Call `resume` some time after it is readable, or once the overload is over."""
        if descriptor not in self._resumers:
            self._poller.register(descriptor, READABLE)
        self._resumers[descriptor] = resume
        if not self._looks_left:
            self._scheduler.later(_LOOK_SECONDS, self._look)
        self._looks_left = _LOOKS_AFTER_THE_LAST_REFUSAL

    def discard(self, descriptor: int) -> None:
        if self._resumers.pop(descriptor, None) is not None:
            self._poller.unregister(descriptor)

    def close(self) -> None:
        self._resumers.clear()
        self._poller.close()

    def _look(self) -> None:
        self._looks_left -= 1
        if self._looks_left and self._resumers:
            due = [descriptor for descriptor, _ in self._poller.poll(0, len(self._resumers))]
        else:
            due = list(self._resumers)
        if self._looks_left:
            self._scheduler.later(_LOOK_SECONDS, self._look)
        for descriptor in due:
            resume = self._resumers[descriptor]
            self.discard(descriptor)
            resume()
