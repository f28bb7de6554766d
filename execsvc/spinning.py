"""Polling without sleeping, for an answer that is only microseconds away."""

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

SPIN_SECONDS = 300e-6
_MOST_WAITS_SAT_OUT = 256


class Spinner:
    """Sleeping and waking cost up to half of a quick round trip.

    A spin that comes up empty has wasted a core, so each one doubles the number of waits that go
    without.
    """

    def __init__(self) -> None:
        self._penalty = 1
        self._sit_out = 0

    def spin(self, seconds: float, poll: Callable[..., T], *arguments: Any) -> T | None:
        """Return the first true result of `poll`, or None if the caller should sleep."""
        if self._sit_out:
            self._sit_out -= 1
            return None
        end = time.monotonic() + seconds
        while not (ready := poll(*arguments)):
            os.sched_yield()  # The peer, or other work, may be waiting for this very core.
            if time.monotonic() > end:
                self._sit_out = self._penalty
                self._penalty = min(2 * self._penalty, _MOST_WAITS_SAT_OUT)
                return None
        if self._penalty > 1:
            self._penalty -= 1 + self._penalty // 8
        return ready
