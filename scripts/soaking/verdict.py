"""Compares an early window of the run with its last one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median, quantiles
from typing import NamedTuple

Series = Sequence[tuple[float, float]]
"""Pairs of seconds since the start, and a value."""

WINDOWS = 6
FEWEST_SAMPLES = 30
FEWEST_TIMINGS = 100


class Allowance(NamedTuple):
    times: float
    plus: float


# Descriptors and shared memory swing with the visitors that happen to be there.
GAUGES = {
    "Daemon memory, MB": Allowance(1, 4),
    "Daemon descriptors": Allowance(1, 4),
    "Daemon threads": Allowance(1, 2),
    "Workers' memory, MB": Allowance(1, 1),
    "Workers' descriptors": Allowance(1, 0),
    "Workers' threads": Allowance(1, 0),
    "Shared memory, MB": Allowance(1, 8),
    "Data folder, MB": Allowance(1, 16),
}
P99 = Allowance(1.5, 1)


class Window(NamedTuple):
    start: float
    end: float

    def values(self, series: Series) -> list[float]:
        return [value for seconds, value in series if self.start <= seconds < self.end]


@dataclass(frozen=True)
class Trend:
    name: str
    early: float
    late: float
    allowed: float

    @property
    def rose(self) -> bool:
        return self.late > self.allowed


@dataclass(frozen=True)
class Verdict:
    trends: list[Trend]
    unjudged: list[str]
    """What had too few values in a window."""


def windows(seconds: float) -> tuple[Window, Window]:
    """The second sixth, since the first is for warming up, and the last."""
    length = seconds / WINDOWS
    return Window(length, 2 * length), Window(seconds - length, seconds)


def judge(gauges: Mapping[str, Series], timings: Mapping[str, Series], seconds: float) -> Verdict:
    subjects = [(name, gauges[name], GAUGES[name], FEWEST_SAMPLES, median) for name in GAUGES]
    subjects += [
        (f"p99 of {name}, ms", series, P99, FEWEST_TIMINGS, _p99)
        for name, series in timings.items()
    ]
    verdict = Verdict([], [])
    for name, series, allowance, fewest, summary in subjects:
        early, late = (window.values(series) for window in windows(seconds))
        if min(len(early), len(late)) < fewest:
            verdict.unjudged.append(name)
        else:
            allowed = summary(early) * allowance.times + allowance.plus
            verdict.trends.append(Trend(name, summary(early), summary(late), allowed))
    return verdict


def _p99(values: list[float]) -> float:
    return quantiles(values, n=100, method="inclusive")[-1]
