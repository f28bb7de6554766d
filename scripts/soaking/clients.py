"""The two kinds of client process: one resident, which times its work, and passing visitors."""

import csv
import itertools
import random
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import execsvc
from scripts.soaking.chores import CHORES, Place
from scripts.soaking.daemon import Doors

_RESIDENT_STEP_SECONDS = 0.012
_VISITOR_STEP_SECONDS = 0.1
_CHORES_PER_VISIT = 4
# Another visitor took the item, or this one was frozen until its lease had expired.
_MISHAPS = (execsvc.DeadlineExceededError, execsvc.FailedPreconditionError)


def reside(doors: Doors, timings: Path) -> None:
    """Do every chore by turns, on one connection and on queues of its own, so none may fail."""
    with ExitStack() as stack:
        svc = stack.enter_context(execsvc.connect(doors.unix, auth=doors.secret))
        place = Place(svc, doors, "resident", patience=30)
        chores = {name: stack.enter_context(closing(make(place))) for name, make in CHORES.items()}
        record = csv.writer(stack.enter_context(timings.open("w", newline=""))).writerow
        for began, name in zip(_paced(_RESIDENT_STEP_SECONDS), itertools.cycle(chores)):
            next(chores[name])
            record((f"{began:.3f}", name, f"{1e3 * (time.monotonic() - began):.3f}"))


def visit(doors: Doors, seed: int) -> None:
    """Do a few chores on the queues that all visitors share."""
    chance = random.Random(seed)
    with execsvc.connect(chance.choice((doors.unix, doors.tcp)), auth=doors.secret) as svc:
        place = Place(svc, doors, "visitors", patience=1)
        names = chance.sample(list(CHORES), _CHORES_PER_VISIT)
        chores = {name: CHORES[name](place) for name in names}
        for _, name in zip(_paced(_VISITOR_STEP_SECONDS), itertools.cycle(names)):
            try:
                next(chores[name])
            except _MISHAPS:
                chores[name] = CHORES[name](place)
        for rounds in chores.values():
            rounds.close()


def _paced(step: float) -> Iterator[float]:
    """Yield the time about once a step, until SIGTERM, which a forked child has blocked."""
    while signal.SIGTERM not in signal.sigpending():
        yield (began := time.monotonic())
        time.sleep(max(0, began + step - time.monotonic()))
