"""Check the queues' promises while clients and the daemon are killed, frozen and cut off.

With --cluster, check three daemons' keys, barriers, sends, handles, tokens and pipe instead.

The exit status is 0 for a pass, 1 for a violation, and 3 for a run too idle to prove anything.
"""

import argparse
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from scripts.faults import cluster
from scripts.faults.history import History, Violation
from scripts.faults.plan import RoundPlan, faults_in, plan_rounds
from scripts.faults.report import Totals, describe
from scripts.faults.rounds import play
from scripts.faults.rules.verdict import Verdict, judge
from scripts.processes.daemon import forget_settings

_DEFAULT_SECONDS = 60


class _Mode(NamedTuple):
    flag: str
    faults_in: Callable[[float], int]
    plan_rounds: Callable[[int, int], Iterable[RoundPlan]]
    play: Callable[[RoundPlan, Path], tuple[History, list[Violation]]]
    judge: Callable[[History], Verdict]
    totals: Callable[[], Totals]


_ONE_DAEMON = _Mode("", faults_in, plan_rounds, play, judge, Totals)
_CLUSTER = _Mode(
    " --cluster",
    cluster.faults_in,
    cluster.plan_rounds,
    cluster.play,
    cluster.judge,
    cluster.Totals,
)


def main() -> int:
    mode, seed, faults = _parse_arguments()
    forget_settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    again = f"scripts/check_faults{mode.flag} --seed {seed} --faults {faults}"
    print(again, flush=True)
    totals, started = mode.totals(), time.monotonic()
    passed = all(_check_round(mode, plan, totals) for plan in mode.plan_rounds(seed, faults))
    print(totals.summary())
    if not passed:
        print(f"FAILED. For the same faults again: {again}")
        return 1
    if reasons := totals.idleness():
        print(f"TOO IDLE to prove anything: {'; '.join(reasons)}")
        return 3
    print(f"PASSED in {time.monotonic() - started:.0f} s")
    return 0


def _check_round(mode: _Mode, plan: RoundPlan, totals: Totals) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="execsvc-faults-"))
    keep = False
    try:
        history, violations = mode.play(plan, folder)
        verdict = mode.judge(history)
        totals.add(history, verdict)
        violations += verdict.violations
        print(f"round {plan.seed}: {len(history.faults)} faults, {verdict.items.total():,} items")
        if keep := bool(violations):
            (folder / "faults.txt").write_text("".join(f"{fault}\n" for fault in history.faults))
            print(*describe(violations, history), f"Histories and logs are in {folder}", sep="\n")
        sys.stdout.flush()
        return not violations
    finally:
        if not keep:
            shutil.rmtree(folder)


def _parse_arguments() -> tuple[_Mode, int, int]:
    parser = argparse.ArgumentParser(prog="scripts/check_faults", description=__doc__)
    parser.add_argument("--seed", type=int, help="decides the queues and faults (default: random)")
    parser.add_argument("--cluster", action="store_true", help="check a cluster of three daemons")
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--seconds",
        type=_positive,
        default=_DEFAULT_SECONDS,
        help="about how long to spend under faults (default: %(default)s)",
    )
    length.add_argument("--faults", type=_positive, help="how many faults to cause")
    arguments = parser.parse_args()
    seed = secrets.randbelow(10**6) if arguments.seed is None else arguments.seed
    mode = _CLUSTER if arguments.cluster else _ONE_DAEMON
    return mode, seed, arguments.faults or mode.faults_in(arguments.seconds)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
