"""What every trial shares: how long to work, how to time it, and how to fail."""

import time
from collections.abc import Callable
from dataclasses import dataclass

Figures = dict[str, float]


@dataclass(frozen=True)
class Effort:
    """How much work a trial does. The goals are stated for the defaults."""

    timed_seconds: float = 1.0
    chain_length: int = 10_000
    idle_seconds: float = 10.0
    long_run_items: int = 10_000_000
    backlog_items: int = 1_000_000
    share_of_scale: float = 1.0


QUICK = Effort(
    timed_seconds=0.3,
    chain_length=1_000,
    idle_seconds=2.0,
    long_run_items=200_000,
    backlog_items=20_000,
    share_of_scale=0.1,
)


class Missing(Exception):
    """The trial cannot run on this machine; the message says why."""


class WrongResult(Exception):
    """The work gave a wrong answer, so its speed is worth nothing."""


def seconds_per_call(work: Callable[[], object], seconds: float) -> float:
    """Call `work` until `seconds` have passed, at least once, and return the mean time."""
    calls = 0
    start = time.perf_counter()
    while True:
        work()
        calls += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return elapsed / calls
