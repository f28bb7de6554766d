"""Time an add of two tensors of 256 float32 that live in a server."""

from collections.abc import Callable

import numpy as np

from benchmarks.trials.measuring import Effort, Figures, WrongResult, seconds_per_call
from benchmarks.trials.payloads import Array

START = np.arange(256, dtype=np.float32)
STEP = np.ones(256, dtype=np.float32)
WARM_UP_OPS = 200


def time_small_ops(
    effort: Effort, add_and_fetch: Callable[[], Array], run_chain: Callable[[int], Array]
) -> Figures:
    """Time both ways to call.

    `add_and_fetch()` returns START + STEP. `run_chain(n)` adds STEP to START n times, each
    add a request that needs the one before, and fetches only the last result.
    """
    for _ in range(WARM_UP_OPS):
        _check(add_and_fetch(), steps=1)
    one_op_seconds = seconds_per_call(add_and_fetch, effort.timed_seconds)
    _check(add_and_fetch(), steps=1)

    _check(run_chain(WARM_UP_OPS), steps=WARM_UP_OPS)
    length = effort.chain_length
    chain_seconds = seconds_per_call(
        lambda: _check(run_chain(length), steps=length), effort.timed_seconds
    )
    return {"µs": one_op_seconds * 1e6, "ops/s": length / chain_seconds}


def _check(result: Array, steps: int) -> None:
    if result.dtype != START.dtype or not np.array_equal(result, START + steps * STEP):
        raise WrongResult(f"{steps} adds gave {result!r}")
