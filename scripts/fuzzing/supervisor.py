"""Watches a worker from outside, where a crash or a hang inside C code can be seen."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

from scripts.fuzzing.worker import Job, Tally, work

_START_SECONDS = 120.0
_POLL_SECONDS = 0.1


def supervise(job: Job) -> bool:
    """Run the job, print its line of results, and return whether it passed."""
    tally, began = Tally(), time.monotonic()
    # TMPDIR can be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="execsvc-fuzz-", dir="/tmp") as folder:
        context = multiprocessing.get_context("fork")
        worker = context.Process(target=work, args=(job, Path(folder), tally))
        worker.start()
        try:
            if (fate := _watch(worker, job, tally.counts)) is not None:
                tally.counts[Tally.FAILED] += 1
                index = job.first + tally.counts[Tally.DONE]
                print(f"FAILED: {job.reproducer(index)}\n{fate}", file=sys.stderr)
        finally:
            _end(worker)
            print(_summary(job, tally.counts, time.monotonic() - began), flush=True)
    return not tally.counts[Tally.FAILED]


def _watch(worker: BaseProcess, job: Job, counts: memoryview) -> str | None:
    progress, since = (0, 0), time.monotonic()
    while worker.is_alive():
        worker.join(_POLL_SECONDS)
        if progress != (latest := (counts[Tally.READY], counts[Tally.DONE])):
            progress, since = latest, time.monotonic()
        at_an_input = counts[Tally.READY] and counts[Tally.DONE] < job.inputs
        patience = job.seconds if at_an_input else _START_SECONDS
        if time.monotonic() - since > patience and worker.pid is not None:
            os.kill(worker.pid, signal.SIGUSR1)  # It prints where it is.
            worker.join(_POLL_SECONDS)
            return f"it hung: no progress in {patience:g} s"
    return f"it crashed with status {worker.exitcode}" if worker.exitcode else None


def _end(worker: BaseProcess) -> None:
    """Its process group holds any daemon that it started."""
    assert worker.pid is not None
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker.pid, signal.SIGKILL)
    worker.kill()
    worker.join()


def _summary(job: Job, counts: memoryview, seconds: float) -> str:
    done, cpu_seconds = counts[Tally.DONE], counts[Tally.CPU_MICROSECONDS] / 1e6
    return (
        f"{job.name}: {done:,} inputs, {counts[Tally.ACCEPTED] / max(done, 1):.0%} accepted, "
        f"{counts[Tally.FAILED]} failed, in {seconds:.0f} s ({cpu_seconds:.1f} s of its own CPU)"
    )
