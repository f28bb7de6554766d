"""Repeat the trials, with us and the peers taking turns."""

import sys
import time
from collections.abc import Mapping, Sequence

from benchmarks.harness.launch import TrialFailed, launch
from benchmarks.harness.records import Row, Runs, Trial
from benchmarks.trials.measuring import Effort, Missing


def trials_of(rows: Sequence[Row], only: str | None) -> dict[Trial, str]:
    """Each trial, with the name of its first row. `only` may keep to "ours" or "peers"."""
    row_names: dict[Trial, str] = {}
    for row in rows:
        sides = {"ours": (row.ours,), "peers": row.peers, None: (row.ours, *row.peers)}
        for trial in sides[only]:
            row_names.setdefault(trial, row.name)
    return row_names


def run_trials(row_names: Mapping[Trial, str], effort: Effort, repeats: int) -> dict[Trial, Runs]:
    results = {trial: Runs() for trial in row_names}
    order = list(results)
    for repeat in range(1, repeats + 1):
        for trial in order:
            runs = results[trial]
            if runs.problem or (trial.once and runs.figures):
                continue
            start = time.monotonic()
            outcome = _run_into(runs, trial, effort)
            print(
                f"[{repeat}/{repeats}] {row_names[trial]}, {trial.label} "
                f"({time.monotonic() - start:.1f} s): {outcome}",
                file=sys.stderr,
            )
        # Backwards next time, so that going first favours neither side.
        order.reverse()
    return results


def _run_into(runs: Runs, trial: Trial, effort: Effort) -> str:
    """Add one run to `runs`, and describe it."""
    try:
        figures = launch(trial, effort)
    except Missing as error:
        runs.problem, runs.reason = "missing", str(error)
        return f"missing: {error}"
    except TrialFailed as error:
        runs.problem, runs.reason = "failed", str(error)
        return f"FAILED: {error}\n{error.output}"
    runs.figures.append(figures)
    return ", ".join(f"{value:,.1f} {unit}" for unit, value in figures.items())
