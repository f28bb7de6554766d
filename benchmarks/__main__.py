"""The command line behind scripts/benchmark."""

import argparse
import dataclasses
import signal
import sys
from pathlib import Path

from benchmarks.harness import machine, page
from benchmarks.harness.comparison import Comparison, compare
from benchmarks.harness.environments import ROOT
from benchmarks.harness.records import Run
from benchmarks.harness.report import as_json, as_markdown
from benchmarks.harness.results import Results
from benchmarks.harness.schedule import run_trials, trials_of
from benchmarks.rows import table
from benchmarks.trials.measuring import QUICK, Effort

DEFAULT_REPEATS = 3
RESULTS, PAGE = ROOT / "benchmarks/results.json", ROOT / "docs/performance.md"


def parse_arguments() -> argparse.Namespace:
    names = ", ".join(table.NAMES)
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description="Run execsvc and its peers by turns, and print a Markdown table of ratios. "
        "The exit code is 1 if a trial failed; a missed goal or a missing peer leaves it 0.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"a name or its start (default: all): {names}")
    add("--repeats", type=int, help=f"default: {DEFAULT_REPEATS}, or 1 if quick")
    add("--quick", action="store_true", help="short trials, for rough figures")
    add("--only", choices=("ours", "peers"), help="run one side, as for tuning")
    add("--seconds", type=float, help="time each trial for this long, as for profiling")
    add("--json", type=Path, metavar="FILE", help="also save every repeat's figure")
    add("--record", action="store_true", help="put the figures in docs/performance.md")
    add("--redraw", action="store_true", help="measure nothing, and only rewrite that page")
    add(
        "--print-environments",
        action="store_true",
        help="name the environments that this run needs, and stop",
    )
    arguments = parser.parse_args()
    for prefix in arguments.rows:
        if not table.select([prefix]):
            parser.error(f"no row is named {prefix!r}; the rows are {names}")
    if arguments.repeats is None:
        arguments.repeats = 1 if arguments.quick else DEFAULT_REPEATS
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if arguments.seconds is not None and not 0 < arguments.seconds < float("inf"):
        parser.error("--seconds must be more than 0")
    if arguments.record and (arguments.quick or arguments.only or arguments.seconds):
        parser.error("--record takes only full runs: leave out --quick, --only and --seconds")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rows = [] if arguments.redraw else table.select(arguments.rows)
    trials = trials_of(rows, arguments.only)
    if arguments.print_environments:
        print(*sorted({trial.environment for trial in trials if trial.environment}))
        return 0
    if arguments.redraw:
        update_page()
        return 0

    # Unwind as for Ctrl-C, so that the running trial's processes are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    effort = QUICK if arguments.quick else Effort()
    if arguments.seconds:
        effort = dataclasses.replace(effort, timed_seconds=arguments.seconds)
    run = Run(arguments.repeats, machine.hardware(), machine.versions(trials))
    results = run_trials(trials, effort, arguments.repeats)
    comparisons = [compare(row, results) for row in rows]
    print(as_markdown(comparisons, run, results))
    if arguments.quick:
        print("\n**A quick run: chains, waits and item counts are shorter than stated.**")
    if arguments.json:
        arguments.json.write_text(as_json(run, results), encoding="utf-8")
    if arguments.record:
        update_page((comparisons, run))
    return int(any(runs.problem == "failed" for runs in results.values()))


def update_page(measured: tuple[list[Comparison], Run] | None = None) -> None:
    results = Results(RESULTS, (row for section in table.SECTIONS.values() for row in section))
    if measured:
        results.merge(*measured)
        results.save()
    page.rewrite(PAGE, table.SECTIONS, results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
