"""The terms in which the table is written."""

import math
import operator
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.trials.measuring import Figures

COMPARISONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Trial:
    """One side's measurement. Rows that name the same trial share its runs."""

    label: str
    function: str  # "module:name" under benchmarks.trials
    arguments: tuple[str | int, ...] = ()
    packages: tuple[str, ...] = ()  # without these it is reported as missing
    environment: str | None = None  # the NAME of .venv-NAME; None is this interpreter
    once: bool = False  # for a long trial with no peer, or a slow peer that is far from the best
    timeout: float = 120
    after: "Trial | None" = None  # makes the files that this one reads, once in a run

    @property
    def isolated(self) -> bool:
        return self.function.startswith("isolated.")


@dataclass(frozen=True)
class Goal:
    """A bound on ours divided by the fastest peer's, or on our figure where there is no peer."""

    comparison: Literal["≥", ">", "≤", "<"]
    bound: float

    def is_met_by(self, value: float) -> bool:
        return COMPARISONS[self.comparison](value, self.bound)

    def margin(self, value: float) -> float:
        """How many times better than the bound `value` is: below 1 it falls short."""
        if self.comparison in ("≥", ">"):
            return value / self.bound
        return self.bound / value if value > 0 else math.inf


@dataclass(frozen=True)
class Row:
    name: str  # selects it on the command line
    work: str
    unit: str
    ours: Trial
    peers: tuple[Trial, ...] = ()
    goal: Goal | None = None
    figure: str | None = None  # which of the trial's figures; by default the unit names it

    @property
    def key(self) -> str:
        """Names it in the saved results, where rows of the same work differ by their first peer."""
        return f"{self.work}, against {self.peers[0].label}" if self.peers else self.work

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


@dataclass
class Runs:
    """What came of a trial: figures for each repeat, or the reason that there are none."""

    figures: list[Figures] = field(default_factory=list)
    problem: Literal["missing", "failed"] | None = None
    reason: str = ""


@dataclass(frozen=True)
class Run:
    """What the figures from one command belong to."""

    repeats: int
    hardware: str
    versions: dict[str, str]
