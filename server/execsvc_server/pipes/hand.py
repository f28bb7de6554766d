"""The items that a pipe has leased from its source, in the source's order."""

import time
from collections import deque
from collections.abc import Callable

from execsvc.errors import Error
from execsvc_server.memory.payload import Payload
from execsvc_server.pipes.stages import Result
from execsvc_server.runtime.jobs import Event, Steps, sleep
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Callback

_RETRY_SECONDS = 0.05


class Work:
    __slots__ = ("abandon", "losses", "outcome", "payload")

    def __init__(self, payload: Payload, outcome: Result | Error | None = None) -> None:
        self.payload = payload
        self.abandon: Callable[[], None] | None = None
        """Set while the stage has it."""
        self.outcome = outcome
        self.losses = 0


class Hand:
    """What a pipe's three jobs share: one takes items, one submits them, and one forwards them."""

    def __init__(self, scheduler: Scheduler, window: int, on_standstill: Callback) -> None:
        self.works: deque[Work] = deque()
        self.window = window
        """How many to keep in hand."""
        self.forwarded = self.failed = 0
        self.since = time.monotonic()
        """When it last took items or passed some on."""
        self.waiting_for: str | None = None
        self.lacks_memory = False
        self.changed = Event()
        self.on_standstill = on_standstill
        """Called when it is empty, or its items wait for something that may never come."""
        self._scheduler = scheduler
        self._wake_due = False

    @property
    def finished(self) -> int:
        return self.forwarded + self.failed

    def add(self, fresh: list[Work]) -> None:
        if not self.works:
            self.since = time.monotonic()
        self.works += fresh
        self.announce()

    def finish(self, count: int, succeeded: bool) -> None:
        """That many from the front are in the sink, or else among the errors."""
        for _ in range(count):
            self.works.popleft()
        self.since = time.monotonic()
        self.forwarded += count * succeeded
        self.failed += count * (not succeeded)
        self.announce()

    def pause(self) -> Steps[None]:
        return sleep(self._scheduler, _RETRY_SECONDS)

    def wait_for_memory(self, error: Error) -> Steps[None]:
        self.waiting_for, self.lacks_memory = str(error), True
        self.on_standstill()
        yield from self.pause()
        self.waiting_for, self.lacks_memory = None, False

    def announce(self) -> None:
        # Not at once, so that the replies of one batch go to the sink together.
        if not self._wake_due:
            self._wake_due = True
            self._scheduler.soon(self._wake)

    def _wake(self) -> None:
        self._wake_due = False
        self.changed.wake()
        if not self.works:
            self.on_standstill()
