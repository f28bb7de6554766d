"""From the runs of a row's trials to its ratio and its verdict."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from benchmarks.harness.records import Row, Runs, Trial


@dataclass(frozen=True)
class Side:
    label: str
    values: list[float]  # one for each repeat; empty when there is a problem
    problem: str | None
    reason: str


@dataclass(frozen=True)
class Comparison:
    row: Row
    ours: Side
    peers: list[Side]  # the fastest first

    @property
    def ratios(self) -> list[float]:
        """Ours over the fastest peer's within each repeat, where the machine's drift cancels."""
        if not self.peers or self.peers[0].problem or self.ours.problem:
            return []
        # A peer that runs once has the same figure in every repeat.
        pairs = zip(self.ours.values, itertools.cycle(self.peers[0].values))
        return [ours / theirs for ours, theirs in pairs]

    @property
    def is_complete(self) -> bool:
        return not any(side.problem for side in (self.ours, *self.peers))

    @property
    def verdict(self) -> str:
        if self.ours.problem == "failed":
            return "failed"
        if not self.is_complete:
            return "incomplete"
        if self.row.goal is None:
            return ""
        value = median(self.ratios if self.peers else self.ours.values)
        return "met" if self.row.goal.is_met_by(value) else "missed"


def compare(row: Row, results: Mapping[Trial, Runs]) -> Comparison:
    def side(trial: Trial) -> Side:
        runs = results.get(trial)
        if runs is None:
            return Side(trial.label, [], "not run", "")
        if runs.problem:
            # Its earlier repeats go too: a side that failed once has no figure to trust.
            return Side(trial.label, [], runs.problem, runs.reason)
        values = [figures[row.figure or row.unit] for figures in runs.figures]
        return Side(trial.label, values, None, "")

    peers = [side(trial) for trial in row.peers]
    measured = [peer for peer in peers if not peer.problem]
    measured.sort(key=lambda peer: median(peer.values), reverse=row.is_rate)
    return Comparison(row, side(row.ours), measured + [peer for peer in peers if peer.problem])
