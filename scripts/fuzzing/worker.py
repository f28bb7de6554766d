"""The process that runs one target's inputs, under a cap on its memory."""

import faulthandler
import mmap
import os
import pkgutil
import resource
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

from execsvc.errors import Error, InternalError
from scripts.fuzzing.target import Broken, Target

_MOST_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    place: str
    seed: int
    first: int
    inputs: int
    memory: int
    seconds: float

    def reproducer(self, index: int) -> str:
        return f"scripts/fuzz {self.name} --seed {self.seed} --first {index} --inputs 1"


class Tally:
    """Counts in shared memory, which outlive a worker that crashes or is killed."""

    READY, DONE, ACCEPTED, FAILED, CPU_MICROSECONDS = range(5)

    def __init__(self) -> None:
        self.counts = memoryview(mmap.mmap(-1, 5 * 8)).cast("Q")


def work(job: Job, folder: Path, tally: Tally) -> None:
    os.setpgid(0, 0)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    # Each thread's arena and BLAS buffer would count against the cap, though never touched.
    os.environ.update(MALLOC_ARENA_MAX="2", OPENBLAS_NUM_THREADS="1")
    resource.setrlimit(resource.RLIMIT_AS, (job.memory, job.memory))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with ExitStack() as cleanup:
        target = pkgutil.resolve_name(job.place)(folder, cleanup)
        tally.counts[Tally.READY] = 1
        _run_all(job, target, tally.counts)


def _run_all(job: Job, target: Target, counts: memoryview) -> None:
    reported: set[object] = set()
    random, began = Random(), time.process_time()
    for index in range(job.first, job.first + job.inputs):
        random.seed(job.seed << 40 | index)
        case = target.generate(random)
        try:
            target.run(case)
            counts[Tally.ACCEPTED] += 1
        except Exception as error:
            if isinstance(error, InternalError) or not isinstance(error, Error):
                counts[Tally.FAILED] += 1
                _report_if_new(job, index, case, error, reported)
        counts[Tally.DONE] += 1
        counts[Tally.CPU_MICROSECONDS] = int(1e6 * (time.process_time() - began))


def _report_if_new(job: Job, index: int, case: object, error: Exception, seen: set[object]) -> None:
    last = traceback.extract_tb(error.__traceback__)[-1]
    kind = (
        type(error),
        last.filename,
        last.lineno,
        str(error)[:24] if isinstance(error, Broken) else "",
    )
    if kind not in seen:
        seen.add(kind)
        told = "".join(traceback.format_exception(error, limit=-3))[-_MOST_SHOWN_CHARACTERS:]
        shown = ascii(case)[:_MOST_SHOWN_CHARACTERS]
        told = told.encode("ascii", "backslashreplace").decode().replace("\x1b", "\\x1b")
        print(f"FAILED: {job.reproducer(index)}\ninput: {shown}\n{told}", file=sys.stderr)
