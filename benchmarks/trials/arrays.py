"""Array code in the daemon, beside the same code on NumPy in process."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import execsvc
from benchmarks.trials.measuring import Effort, Figures, Missing, WrongResult, seconds_per_call
from benchmarks.trials.procfs import megabytes_held, peak_megabytes

SMALL = np.linspace(0, 1, 256, dtype=np.float32)
MILLION = np.linspace(0, 1, 1_000_000, dtype=np.float32)
CHAIN_LENGTH = 1_000
CHAIN_ELEMENTS = 1_000_000  # of float64, so 8 MB
WARM_UP_SECONDS = 0.1


def hundred_ops(x: Any, y: Any) -> Any:
    """Each needs the one before, so no optimizer can drop any."""
    xp = x.__array_namespace__()
    for _ in range(25):
        x = xp.tanh(x * y + 0.5) - y
    return x


def twenty_ops(x: Any) -> Any:
    xp = x.__array_namespace__()
    for _ in range(4):
        x = xp.tanh(xp.abs(x * 1.5 - 0.25)) + 0.125
    return x


def long_chain(x: Any) -> Any:
    for _ in range(CHAIN_LENGTH // 2):
        x = x * -1.0
        x = x + 0.5
    return x


def microseconds(work: Callable[[], object], effort: Effort) -> float:
    seconds_per_call(work, WARM_UP_SECONDS)
    return seconds_per_call(work, effort.timed_seconds) * 1e6


def small_traced(effort: Effort) -> Figures:
    with execsvc.connect("local") as svc, svc.stream() as stream:
        function, x = svc.function(hundred_ops), stream.tensor(SMALL)
        _check(stream.run(function, x, x).result(), hundred_ops(SMALL, SMALL))
        return {"µs": microseconds(lambda: stream.run(function, x, x).result(), effort)}


def small_allowance(effort: Effort) -> Figures:
    """The goal itself. A round trip is one small op, with its result fetched."""
    plain = microseconds(lambda: hundred_ops(SMALL, SMALL), effort)
    with execsvc.connect("local") as svc, svc.stream() as stream:
        x = stream.tensor(SMALL)
        trip = microseconds(lambda: stream.run("add", x, x).result(), effort)
    return {"µs": 1.5 * plain + trip, "µs for NumPy": plain, "µs for the round trip": trip}


def large_compiled(effort: Effort, fetch: bool) -> Figures:
    with execsvc.connect("local") as svc, svc.stream() as stream:
        function, x = svc.function(twenty_ops, name="chain", jit=True), stream.tensor(MILLION)
        try:
            _check(stream.run(function, x).result(), twenty_ops(MILLION))
        except execsvc.UnimplementedError as error:
            raise Missing(str(error)) from None
        if not (facts := svc.cache_stats()["functions"]["chain"][0])["jit"]:
            raise WrongResult(f"it was not compiled: {facts}")

        def call() -> None:
            result = stream.run(function, x)
            result.result() if fetch else stream.sync()

        return {"calls/s": 1e6 / microseconds(call, effort)}


def large_plain(effort: Effort) -> Figures:
    """NumPy at its best. In a process that has freed no larger array, it is five times slower."""
    # glibc keeps twice the largest block yet freed. With less, each temporary is faulted in anew.
    np.ones(7 * MILLION.nbytes, np.uint8)
    return {"calls/s": 1e6 / microseconds(lambda: twenty_ops(MILLION), effort)}


def chain_memory(effort: Effort, traced: bool) -> Figures:
    """The rise in the daemon's resident memory at its highest, in tensors, with the input."""
    with execsvc.connect("local") as svc, svc.stream() as stream:
        chain = svc.function(long_chain) if traced else long_chain
        chain(stream.xp.ones(4)).result()  # Loads the code, which is not what is counted.
        time.sleep(WARM_UP_SECONDS)
        before = megabytes_held(svc.pid)
        total = stream.xp.sum(chain(stream.xp.ones(CHAIN_ELEMENTS, dtype=np.float64)))
        _check(total.result(), np.float64(CHAIN_ELEMENTS))
        return {"tensors": (peak_megabytes(svc.pid) - before) * 1e6 / (8 * CHAIN_ELEMENTS)}


def _check(actual: Any, expected: Any) -> None:
    if actual.dtype != expected.dtype or not np.allclose(actual, expected, atol=1e-4):
        raise WrongResult(f"expected {expected!r}, and got {actual!r}")
