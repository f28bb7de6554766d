"""The command line behind scripts/benchmark."""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks.array_rows import ARRAY_ROWS
from benchmarks.checkpoint_rows import CHECKPOINT_ROWS
from benchmarks.cluster_rows import CLUSTER_ROWS
from benchmarks.device_rows import DEVICE_ROWS
from benchmarks.file_rows import FILE_ROWS
from benchmarks.harness import machine
from benchmarks.harness.comparison import compare
from benchmarks.harness.report import Report, as_json, as_markdown
from benchmarks.harness.schedule import run_rows
from benchmarks.rows import SPEED_AND_MEMORY_ROWS
from benchmarks.scale_rows import SCALE_ROWS
from benchmarks.trials.measuring import QUICK, Effort

DEFAULT_REPEATS = 3
ROWS = SPEED_AND_MEMORY_ROWS + ARRAY_ROWS + DEVICE_ROWS + CHECKPOINT_ROWS + FILE_ROWS + SCALE_ROWS
ROWS += CLUSTER_ROWS


def parse_arguments() -> argparse.Namespace:
    names = list(dict.fromkeys(row.name for row in ROWS))
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description="Run execsvc and its peers by turns, and print a Markdown table of ratios. "
        "The exit code is 1 if a trial failed; a missed goal or a missing peer leaves it 0.",
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"a row's name or the start of it (default: all): {', '.join(names)}",
    )
    parser.add_argument("--repeats", type=int, help=f"default: {DEFAULT_REPEATS}, or 1 if quick")
    parser.add_argument("--quick", action="store_true", help="short trials, for rough figures")
    parser.add_argument("--only", choices=("ours", "peers"), help="run one side, as for profiling")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every repeat's figure")
    parser.add_argument(
        "--print-environments",
        action="store_true",
        help="name the peers' environments that this run needs, and stop",
    )
    arguments = parser.parse_args()
    for prefix in arguments.rows:
        if not any(name.startswith(prefix) for name in names):
            parser.error(f"no row is named {prefix!r}; the rows are {', '.join(names)}")
    if arguments.repeats is None:
        arguments.repeats = 1 if arguments.quick else DEFAULT_REPEATS
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    rows = [row for row in ROWS if row.name.startswith(tuple(arguments.rows) or "")]
    if arguments.print_environments:
        peers = [] if arguments.only == "ours" else [peer for row in rows for peer in row.peers]
        print(*sorted({peer.environment for peer in peers if peer.environment}))
        return 0

    # Unwind as for Ctrl-C, so that the running trial's processes are ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    effort = QUICK if arguments.quick else Effort()
    results = run_rows(rows, effort, arguments.repeats, arguments.only)
    report = Report(
        comparisons=[compare(row, results) for row in rows],
        repeats=arguments.repeats,
        quick=arguments.quick,
        hardware=machine.hardware(),
        versions=machine.versions(results),
    )
    print(as_markdown(report))
    if arguments.json:
        arguments.json.write_text(as_json(report), encoding="utf-8")
    return int(any(runs.problem == "failed" for runs in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
