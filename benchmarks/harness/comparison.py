"""From the runs of a row's trials to its figures, its ratio and its verdict."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from benchmarks.harness.records import Row, Runs, Trial


@dataclass(frozen=True)
class Comparison:
    """Medians. A side with no figure has a word in its place, which says why."""

    row: Row
    ours: float | str
    peers: dict[str, float | str]  # by label, the fastest first
    ratio: tuple[float, ...]  # the median; then, if there were repeats, the least and the most

    @property
    def is_complete(self) -> bool:
        return not any(isinstance(side, str) for side in (self.ours, *self.peers.values()))

    @property
    def judged(self) -> tuple[float, ...]:
        """What the goal is a bound on, laid out as `ratio` is."""
        return self.ratio if self.row.peers or isinstance(self.ours, str) else (self.ours,)

    @property
    def margins(self) -> tuple[float, ...]:
        """`judged` in multiples of the goal, where more is better."""
        return tuple(map(self.row.goal.margin, self.judged)) if self.row.goal else ()

    @property
    def title(self) -> str:
        """The work, and the peer that the ratio is taken against."""
        return ", against ".join([self.row.work, *itertools.islice(self.peers, 1)])

    @property
    def verdict(self) -> str:
        if self.ours == "failed":
            return "failed"
        if self.row.goal and self.judged and not self.row.goal.is_met_by(self.judged[0]):
            return "missed"  # which one more peer could not mend
        if not self.is_complete:
            return "incomplete"
        return "met" if self.row.goal else ""


def compare(row: Row, results: Mapping[Trial, Runs]) -> Comparison:
    def values(trial: Trial) -> list[float]:
        runs = results.get(trial)
        # Its earlier repeats go too: a side that failed once has no figure to trust.
        if runs is None or runs.problem:
            return []
        return [figures[row.figure or row.unit] for figures in runs.figures]

    def side(trial: Trial) -> float | str:
        if trial not in results:
            return "not run"
        return results[trial].problem or median(values(trial))

    measured = sorted(filter(values, row.peers), key=side, reverse=row.is_rate)
    peers = {peer.label: side(peer) for peer in (*measured, *row.peers)}
    ratio = _ratio(values(row.ours), values(measured[0]) if measured else [])
    return Comparison(row, side(row.ours), peers, ratio)


def _ratio(ours: list[float], theirs: list[float]) -> tuple[float, ...]:
    """Within each repeat, where the machine's drift cancels. A peer may have run only once."""
    ratios = [our / their for our, their in zip(ours, itertools.cycle(theirs))]
    return (median(ratios), min(ratios), max(ratios)) if len(ratios) > 1 else tuple(ratios)
