"""An execsvc queue between Ray actors, on the consumer's node as Ray's own queue is."""

from typing import Any

import ray

import execsvc
from benchmarks.trials.channels_execsvc import Sessions
from benchmarks.trials.isolated.ray_nodes import FAR, on, rate_between_actors, two_nodes
from benchmarks.trials.measuring import Effort, Figures
from benchmarks.trials.payloads import PAYLOADS, Payload


def measure(effort: Effort, size: str) -> Figures:
    payload = PAYLOADS[size]
    with two_nodes(), execsvc.cluster_on_ray(workers=2):
        far = ray.get(_this_nodes_worker.options(**on(FAR)).remote())
        return rate_between_actors(effort, OnWorker(payload, far), payload)


@ray.remote
def _this_nodes_worker() -> str:
    with execsvc.connect() as svc:
        return svc.name


class OnWorker(Sessions):
    def __init__(self, payload: Payload, worker: str) -> None:
        self.payload, self.worker = payload, worker

    def queue(self) -> Any:
        self.svc = execsvc.connect()
        return self.svc.worker(self.worker).queue("items", capacity=self.payload.capacity)
