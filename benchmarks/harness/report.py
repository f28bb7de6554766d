"""Comparisons as Markdown, and a run's raw figures as JSON."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.records import Row, Run, Runs, Trial

HEADINGS = ("Work", "execsvc", "Peer", "Ratio (range)", "Goal", "Result")


def as_markdown(comparisons: list[Comparison], run: Run, results: Mapping[Trial, Runs]) -> str:
    lines = [
        table(HEADINGS, map(cells, comparisons)),
        "",
        f"Medians; repeats: {run.repeats}. A ratio is ours over the fastest peer's in one repeat.",
        f"Hardware: {run.hardware}.",
        f"Versions: {listed(run.versions)}.",
    ]
    problems = [
        f"- {trial.label} ({trial.function}): {runs.problem}, because {runs.reason}"
        for trial, runs in results.items()
        if runs.problem
    ]
    return "\n".join([*lines, "", *problems]).rstrip()


def as_json(run: Run, results: Mapping[Trial, Runs]) -> str:
    trials = [
        {"label": trial.label, "function": trial.function, "arguments": trial.arguments}
        | dataclasses.asdict(runs)
        for trial, runs in results.items()
    ]
    document = dataclasses.asdict(run) | {"trials": trials}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ("---",) * len(headings), *rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cells(comparison: Comparison) -> tuple[str, ...]:
    row = comparison.row
    return (
        row.work,
        _figure(comparison.ours, row.unit),
        "; ".join(f"{name}: {_figure(side, row.unit)}" for name, side in comparison.peers.items()),
        _ratio(comparison.ratio),
        _goal(row),
        comparison.verdict,
    )


def listed(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _shown(value: float) -> str:
    """Three significant digits, which is already more than repeats agree on."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _figure(side: float | str, unit: str) -> str:
    return side if isinstance(side, str) else f"{_shown(side)} {unit}"


def _ratio(ratio: tuple[float, ...]) -> str:
    shown = [_shown(value) for value in ratio]
    return "{} ({} to {})".format(*shown) if len(shown) > 1 else "".join(shown)


def _goal(row: Row) -> str:
    if row.goal is None:
        return ""
    bound = f"{row.goal.comparison} {_shown(row.goal.bound)}"
    return bound if row.peers else f"{bound} {row.unit}"
