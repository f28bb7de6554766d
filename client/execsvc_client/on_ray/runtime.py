"""Joins a Ray cluster, or starts one on this machine."""

import contextlib
import logging
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import ray

from execsvc.errors import FailedPreconditionError, UnavailableError

_BUILT_IN = ("CPU", "GPU", "memory")


@contextlib.contextmanager
def ray_running(address: str | None, nodes: int, resources: Mapping[str, float]) -> Iterator[None]:
    """Undoes on exit only what it did. A local Ray has `nodes` nodes, with room for `resources`."""
    if ray.is_initialized():
        if address is not None:
            raise FailedPreconditionError(
                "this process is connected to Ray already; leave out address to use that cluster"
            )
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    with contextlib.ExitStack() as stack:
        options: dict[str, Any] = {}
        if address == "local" and nodes == 1:
            options = _local_node(1, resources)
        elif address == "local":
            address = stack.enter_context(_local_cluster(nodes, resources))
        stack.callback(ray.shutdown)
        try:
            ray.init(address, logging_level=logging.WARNING, **options)
        except Exception as error:  # Ray raises bare ones.
            what = "start a local Ray" if options else f"join Ray at {address!r}"
            raise UnavailableError(f"cannot {what}: {error}") from error
        yield


@contextlib.contextmanager
def _local_cluster(nodes: int, resources: Mapping[str, float]) -> Iterator[str]:
    """`ray.init` makes only one node, where tasks could not tell one worker from another."""
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        try:
            for _ in range(nodes):
                cluster.add_node(**_local_node(nodes, resources))
        except Exception as error:
            raise UnavailableError(f"cannot start a local Ray: {error}") from error
        yield cluster.address
    finally:
        cluster.shutdown()


def _local_node(nodes: int, resources: Mapping[str, float]) -> dict[str, Any]:
    """The daemon's CPUs come on top of the node's share, so that tasks can still run."""
    share = max(1, (os.cpu_count() or 1) // nodes)
    return {
        "num_cpus": share + math.ceil(resources.get("CPU", 0)),
        "num_gpus": math.ceil(resources["GPU"]) if "GPU" in resources else None,
        "resources": {
            name: math.ceil(amount) for name, amount in resources.items() if name not in _BUILT_IN
        },
        "include_dashboard": False,
    }
