"""The time from launching a fresh interpreter to its first result."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from benchmarks.trials.measuring import Effort, Figures

FIRST_RESULT = """
import time, numpy, execsvc
with execsvc.connect("local") as svc:
    total = svc.stream().run("add", numpy.ones(4), numpy.ones(4)).result()
    print(time.monotonic())
    assert total.tolist() == [2, 2, 2, 2], total
"""


def first_result(effort: Effort) -> Figures:
    def launch() -> float:
        start = time.monotonic()
        return float(_run_python(FIRST_RESULT)) - start

    return _median_time(effort, launch)


def bare_imports(effort: Effort) -> Figures:
    def launch() -> float:
        start = time.monotonic()
        _run_python("import numpy, trio")
        return time.monotonic() - start

    return _median_time(effort, launch)


def _run_python(code: str) -> bytes:
    return subprocess.check_output([sys.executable, "-c", code])


def _median_time(effort: Effort, launch: Callable[[], float]) -> Figures:
    launch()  # writes the bytecode and fills the page cache
    seconds: list[float] = []
    while sum(seconds) < effort.timed_seconds:
        seconds.append(launch())
    return {"ms": statistics.median(seconds) * 1e3}
