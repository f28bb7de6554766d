"""Small ops on a stream of a local daemon."""

import execsvc
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import Array
from benchmarks.trials.small_ops import START, STEP, time_small_ops


def measure(effort: Effort) -> Figures:
    with execsvc.connect("local") as svc:
        return measure_on(svc, effort)


def measure_on(svc: execsvc.Client, effort: Effort) -> Figures:
    with svc.stream() as stream:
        start, step = stream.tensor(START), stream.tensor(STEP)

        def add_and_fetch() -> Array:
            return stream.run("add", start, step).result()

        def run_chain(length: int) -> Array:
            total = start
            for _ in range(length):
                total = stream.run("add", total, step)
            return total.result()

        return time_small_ops(effort, add_and_fetch, run_chain)
