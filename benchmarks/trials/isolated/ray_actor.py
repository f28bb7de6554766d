"""Small ops as calls to a Ray actor."""

import os

import ray

from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import Array
from benchmarks.trials.small_ops import START, STEP, time_small_ops


# Task events feed only the dashboard, and cost time on every call.
@ray.remote(enable_task_events=False)
class Adder:
    """Keeps the chain's total itself, which spares Ray passing an object for each op."""

    def __init__(self) -> None:
        self.total = START

    def add(self) -> Array:
        return START + STEP

    def add_to_total(self) -> None:
        self.total = self.total + STEP

    def take_total(self) -> Array:
        total, self.total = self.total, START
        return total


def measure(effort: Effort) -> Figures:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1"):
        adder = Adder.remote()

        def add_and_fetch() -> Array:
            return ray.get(adder.add.remote())

        def run_chain(length: int) -> Array:
            for _ in range(length):
                adder.add_to_total.remote()
            return ray.get(adder.take_total.remote())

        return time_small_ops(effort, add_and_fetch, run_chain)
