"""Matrix products on each back end, beside its library in process."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

import execsvc
from benchmarks.trials.measuring import Effort, Figures, Missing, WrongResult, seconds_per_call

LARGE, MEDIUM = 2048, 1024
PRODUCTS_PER_SYNC = 4
WARM_UP_SECONDS = 0.5


def matrix(size: int) -> np.ndarray[Any, Any]:
    return np.random.default_rng(0).random((size, size), np.float32)


def rate(work: Callable[[], object], size: int, products: int, effort: Effort) -> Figures:
    seconds_per_call(work, WARM_UP_SECONDS)
    seconds = seconds_per_call(work, effort.timed_seconds)
    return {"GFLOP/s": 2 * size**3 * products / seconds / 1e9}


def in_daemon(effort: Effort, device: str) -> Figures:
    """Each product is waited for, as in process, and stays on the device."""
    with execsvc.connect("local") as svc:
        try:
            stream = svc.stream(device=device)
        except execsvc.UnimplementedError as error:
            raise Missing(str(error)) from None
        x = stream.tensor(matrix(LARGE))
        _check((x @ x)[0, 0].result(), LARGE)
        return rate(lambda: (x @ x, stream.sync()), LARGE, 1, effort)


def in_process(effort: Effort, library: str) -> Figures:
    try:
        module = __import__(library)
    except ImportError as error:
        raise Missing(str(error)) from None
    x = (module.numpy if library == "jax" else module).asarray(matrix(LARGE))
    _check(np.asarray(x @ x)[0, 0], LARGE)
    work = (lambda: (x @ x).block_until_ready()) if library == "jax" else (lambda: x @ x)
    return rate(work, LARGE, 1, effort)


def side_by_side(effort: Effort, count: int) -> Figures:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the daemon, which has yet to start.
    with execsvc.connect("local", cpu_devices=2) as svc:
        stream: Any = svc.stream() if count == 1 else svc.parallel_device(["cpu:0", "cpu:1"])
        x = stream.tensor(matrix(MEDIUM)) if count == 1 else stream.pack([matrix(MEDIUM)] * 2)
        for part in [x @ x] if count == 1 else stream.unpack(x @ x):
            _check(part[0, 0].result(), MEDIUM)

        def work() -> None:
            for _ in range(PRODUCTS_PER_SYNC):
                stream.run("matmul", x, x)
            stream.sync()

        return rate(work, MEDIUM, PRODUCTS_PER_SYNC * count, effort)


def _check(corner: Any, size: int) -> None:
    if not np.isclose(corner, expected := matrix(size)[0] @ matrix(size)[:, 0], rtol=1e-3):
        raise WrongResult(f"expected {expected}, and got {corner}")
