"""The time to import the client, from this checkout or from another."""

import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.trials.measuring import Effort, Figures, Missing, WrongResult

BASELINE_VARIABLE = "BENCHMARK_BASELINE"
# NumPy is left off the clock: it is the same on both sides, and its noise would hide ours.
IMPORT = """
import time, numpy
start = time.perf_counter()
import execsvc
execsvc.connect
print(time.perf_counter() - start)
import execsvc_client
print(execsvc.__file__, execsvc_client.__file__, sep="\\n")
"""
LAUNCHES_A_SECOND = 12


def this_checkout(effort: Effort) -> Figures:
    return _measure(Path(__file__).resolve().parents[2], effort)


def baseline(effort: Effort) -> Figures:
    if not (path := os.environ.get(BASELINE_VARIABLE)):
        raise Missing(f"set {BASELINE_VARIABLE} to the absolute path of another checkout")
    return _measure(Path(path).resolve(), effort)


def _measure(root: Path, effort: Effort) -> Figures:
    _import_from(root)  # writes the bytecode and fills the page cache
    launches = max(3, round(LAUNCHES_A_SECOND * effort.timed_seconds))
    return {"ms": statistics.median(_import_from(root) for _ in range(launches)) * 1e3}


def _import_from(root: Path) -> float:
    folders = os.pathsep.join(str(root / each) for each in ("", "client", "server"))
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", IMPORT], env=os.environ | {"PYTHONPATH": folders}, text=True
    )
    seconds, *files = output.splitlines()
    if not all(Path(each).is_relative_to(root) for each in files):
        raise WrongResult(f"it imported {files}, which are not in {root}")
    return float(seconds)
