"""Keep a daemon under mixed load while clients come, go, freeze and are killed.

It fails if memory, descriptors, threads or a p99 rise from the second sixth of the run to the
last, if anything logs a traceback, or if anything is left once the clients have gone. The exit
status is 0 for a pass, 1 for a failure, and 3 for a clean run too short to show a trend.
"""

import argparse
import math
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from scripts.processes.daemon import forget_settings
from scripts.soaking.report import as_markdown
from scripts.soaking.run import soak
from scripts.soaking.verdict import judge


def main() -> int:
    arguments = _parse_arguments()
    forget_settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, seconds = Path(tempfile.mkdtemp(prefix="execsvc-soak-")), 60 * arguments.minutes
    print(f"Seed {arguments.seed}. Samples and logs are in {folder}\n", flush=True)
    try:
        outcome = soak(folder, seconds, arguments.seed)
    finally:
        shutil.rmtree(folder / "data", ignore_errors=True)
    verdict = judge(outcome.gauges, outcome.timings, seconds)
    print(as_markdown(outcome, verdict, seconds), end="\n\n")
    risen = [f"{trend.name} rose" for trend in verdict.trends if trend.rose]
    if problems := list(dict.fromkeys(outcome.problems + risen)):
        print("FAILED", *problems, sep="\n- ")
        return 1
    if verdict.unjudged:
        print(f"Nothing failed, but the run is TOO SHORT to judge {len(verdict.unjudged)} trends")
        return 3
    print("PASSED")
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=_minutes, default=30, help="default: %(default)s")
    parser.add_argument(
        "--seed",
        type=int,
        default=secrets.randbelow(10**6),
        help="decides the visitors' work and fates (default: random)",
    )
    return parser.parse_args()


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0.01 <= minutes < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number from 0.01 up, not {text!r}")
    return minutes


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
