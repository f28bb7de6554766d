"""Time 1 KiB going from a program to another worker and back, one at a time."""

from collections.abc import Callable

from benchmarks.trials.measuring import Effort, Figures, seconds_per_call
from benchmarks.trials.payloads import ALTERNATING_MARKS, PAYLOADS, Array, check_ends

ECHOED = PAYLOADS["1 KiB"].arrays_by_mark()
LAP = ALTERNATING_MARKS * 32
WARM_UP_LAPS = 4


def time_echoes(effort: Effort, echo: Callable[[int], Array]) -> Figures:
    """`echo(mark)` sends the array with that mark, and returns what came back."""

    def lap() -> None:
        for mark in LAP:
            check_ends(echo(mark), mark)

    for _ in range(WARM_UP_LAPS):
        lap()
    return {"µs": seconds_per_call(lap, effort.timed_seconds) / len(LAP) * 1e6}
