"""A Ray cluster of two nodes on this machine, and Ray's own ways between them."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.cluster_utils import Cluster
from ray.util.queue import Queue

from benchmarks.trials.channel import Channel, Receive, Send
from benchmarks.trials.echoes import ECHOED, time_echoes
from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.payloads import PAYLOADS, Array, Payload
from benchmarks.trials.queues import item_rate

NEAR, FAR = "near", "far"
OBJECT_STORE_BYTES = 2**29


@contextmanager
def two_nodes() -> Iterator[None]:
    """Make this process a driver on the near node. Each node has a resource of its name."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    cluster = Cluster()
    try:
        for name in (NEAR, FAR):
            cluster.add_node(
                num_cpus=2,
                resources={name: 8},
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                node_ip_address="127.0.0.1",
            )
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


def on(node: str) -> dict[str, Any]:
    # Task events feed only the dashboard, and cost time on every call.
    return {"num_cpus": 0, "resources": {node: 1}, "enable_task_events": False}


@ray.remote
class Party:
    def echo(self, array: Array) -> Array:
        return array

    def run(self, work: Callable[[], Any]) -> Any:
        return work()


@ray.remote(max_concurrency=2)
class Meeting:
    def __init__(self) -> None:
        self.barrier = threading.Barrier(2)

    def wait(self) -> None:
        self.barrier.wait()


class Barrier:
    def __init__(self) -> None:
        self.meeting = Meeting.options(**on(NEAR)).remote()

    def wait(self) -> None:
        ray.get(self.meeting.wait.remote())


def rate_between_actors(effort: Effort, channel: Channel, payload: Payload) -> Figures:
    """From a producer on the near node to a consumer on the far one."""

    def run(*parties: Callable[[], Any]) -> list[Any]:
        actors = [Party.options(**on(node)).remote() for node in (NEAR, FAR)]
        return ray.get([a.run.remote(party) for a, party in zip(actors, parties, strict=True)])

    before = _loopback_bytes()
    figures = item_rate(effort, channel, payload, run=run, both=Barrier())
    # The nodes share a machine, so either side could take a short cut that real nodes cannot.
    if _loopback_bytes() - before < figures["items/s"] * effort.timed_seconds * payload.nbytes:
        raise WrongResult("the items did not all travel over TCP")
    return figures


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def round_trip(effort: Effort) -> Figures:
    with two_nodes():
        far = Party.options(**on(FAR)).remote()
        return time_echoes(effort, lambda mark: ray.get(far.echo.remote(ECHOED[mark])))


def queue(effort: Effort, size: str) -> Figures:
    payload = PAYLOADS[size]
    with two_nodes():
        return rate_between_actors(effort, RayQueue(payload), payload)


class RayQueue:
    """On the consumer's node, so that an item crosses between the nodes once."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.queue = Queue(payload.capacity, actor_options=on(FAR))

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        yield lambda mark: self.queue.put(arrays[mark])

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        yield self.queue.get
