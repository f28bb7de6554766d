"""Feeds garbled input to every parser.

An input passes if it is accepted, or refused with an execsvc error other than InternalError.
Any other exception, a crash or a hang fails, and prints the command that repeats it.
"""

import argparse
import signal
import sys

from execsvc.units import parse_seconds, parse_size
from scripts.fuzzing.supervisor import supervise
from scripts.fuzzing.targets import TARGETS
from scripts.fuzzing.worker import Job

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _interrupt_once(*_: object) -> None:
    """A second interruption, such as `timeout` sends, would leave the worker running."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}, or MODULE:CLASS")
    add("--inputs", type=int, default=10_000, help="for each target (default: %(default)s)")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first input")
    add("--memory", type=parse_size, default="2GiB", help="address space (default: %(default)s)")
    add("--time", type=parse_seconds, default="20s", help="for one input (default: %(default)s)")
    given = parser.parse_args()
    if unknown := [name for name in given.targets if name not in TARGETS and ":" not in name]:
        parser.error(f"there is no target {unknown[0]!r}; there are {', '.join(TARGETS)}")
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    options = (given.seed, given.first, given.inputs, given.memory, given.time)
    jobs = [Job(name, TARGETS.get(name, name), *options) for name in given.targets or TARGETS]
    try:
        passed = list(map(supervise, jobs))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0 if all(passed) else 1


sys.exit(main())
