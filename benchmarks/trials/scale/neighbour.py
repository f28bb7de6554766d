"""How long a ping takes while another process floods the daemon."""

import time
from functools import partial
from multiprocessing.synchronize import Event
from typing import Any

import numpy as np

import execsvc
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.processes import SPAWN, run_together
from benchmarks.trials.scale.floods import FLOODS
from benchmarks.trials.serving.workloads import MLP

PAUSE_SECONDS = 0.002
# A p99 needs many more samples than a mean.
TIMES_LONGER = 4

SETTINGS: dict[str, dict[str, Any]] = {
    "inferences": {"http": "127.0.0.1:0", "model": {MLP.name: {"source": MLP.path, "threads": 1}}},
    "tensors": {"listen": ["127.0.0.1:0"]},
}


def measure(effort: Effort, flood: str) -> Figures:
    flooding, done = SPAWN.Event(), SPAWN.Event()
    with execsvc.connect("local", **SETTINGS.get(flood, {})) as svc:
        rate, figures = run_together(
            partial(_flood, svc.target, flood, flooding, done),
            partial(_ping, svc.target, effort.timed_seconds * TIMES_LONGER, flooding, done),
        )
    return figures | {"of the flood/s": rate}


def _flood(target: str, flood: str, flooding: Event, done: Event) -> float:
    with execsvc.connect(target) as svc:
        steps = FLOODS[flood](svc)
        next(steps)
        flooding.set()
        start, count = time.monotonic(), 0
        while not done.is_set():
            count += next(steps)
        steps.close()
        return count / (time.monotonic() - start)


def _ping(target: str, seconds: float, flooding: Event, done: Event) -> Figures:
    milliseconds = []
    with execsvc.connect(target) as svc:
        flooding.wait()
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            svc.ping()
            milliseconds.append(1e3 * (time.monotonic() - start))
            time.sleep(PAUSE_SECONDS)
    done.set()
    median, p99 = np.percentile(milliseconds, (50, 99))
    return {"ms": p99, "ms at the median": median, "ms at worst": max(milliseconds)}
