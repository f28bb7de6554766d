"""Offer a server ten times what it can serve, and watch its memory and its health."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.procfs import megabytes_held
from benchmarks.trials.serving.endpoints import Endpoint, fetch
from benchmarks.trials.serving.timing import minilm_seconds
from benchmarks.trials.serving.workloads import EQUAL_LENGTHS
from benchmarks.trials.serving.wrk import Load, apply_load

# A little over ten, because a refusal also takes time: up to 20 ms.
MULTIPLE = 12
PAUSE_MS = 100
PROBE_SECONDS = 0.1
FILLING_SHARE = 0.25


def overload(effort: Effort, endpoint: Endpoint, pid: int, peak: float, admitted: int) -> Figures:
    """The server holds `admitted` requests. The other clients are refused, pause and try again."""
    clients = admitted + math.ceil(MULTIPLE * peak * PAUSE_MS / 1e3)
    load = Load(clients, minilm_seconds(effort), PAUSE_MS, may_be_refused=True)
    megabytes, health_seconds = [], []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(apply_load, endpoint, EQUAL_LENGTHS, load)
        while not running.done():
            health_seconds.append(_time_health_check())
            megabytes.append(megabytes_held(pid))
            time.sleep(PROBE_SECONDS)
    replies = running.result()
    once_full = megabytes[int(FILLING_SHARE * len(megabytes)) :]
    return {
        "times the peak": replies.offered_rate / peak,
        "% of peak": 100 * replies.served_rate / peak,
        "MB": max(once_full) - once_full[0],
        "ms": 1e3 * max(health_seconds),
    }


def _time_health_check() -> float:
    start = time.perf_counter()
    fetch("GET", "/v2/health/ready")
    return time.perf_counter() - start
