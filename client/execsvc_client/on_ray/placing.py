"""Has Ray reserve room for one daemon on each of several nodes."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

import ray

from execsvc.errors import AlreadyExistsError, DeadlineExceededError, ResourceExhaustedError
from execsvc_client.core.limits import Limits
from execsvc_client.on_ray.directory import group_name, job_nodes
from execsvc_client.on_ray.nodes import this_node

POLL_SECONDS = 0.05
_OWN_NODE_SECONDS = 5.0


def suitable_nodes(resources: Mapping[str, float]) -> list[str]:
    return [
        node["NodeID"]
        for node in ray.nodes()
        if node["Alive"]
        and all(node["Resources"].get(name, 0) >= amount for name, amount in resources.items())
    ]


def count_workers(resources: Mapping[str, float]) -> int:
    if not (nodes := suitable_nodes(resources)):
        raise ResourceExhaustedError(f"no node of the Ray cluster has the resources {resources}")
    return len(nodes)


@contextlib.contextmanager
def reserved(workers: int, resources: dict[str, float], limits: Limits) -> Iterator[Any]:
    """Yield a placement group. Ray moves a lost node's bundle, and ends the group with the job."""
    if job_nodes() is not None:
        raise AlreadyExistsError("this Ray job has a cluster already; execsvc.connect() reaches it")
    # The leader's node is best the driver's: it gets shared memory, and they are lost together.
    here = this_node()
    for pinned in (True, False) if here in suitable_nodes(resources) else (False,):
        labels = [{"ray.io/node-id": here or ""}, *([{}] * (workers - 1))]
        group = ray.util.placement_group(
            [resources] * workers,
            "STRICT_SPREAD",
            group_name(),
            bundle_label_selector=labels if pinned else None,
        )
        try:
            if _is_placed(group, limits, _OWN_NODE_SECONDS if pinned else None):
                yield group
                return
        finally:
            if ray.is_initialized():
                ray.util.remove_placement_group(group)
    raise DeadlineExceededError(
        f"Ray did not find {workers} nodes with {resources} free within {limits.timeout:g} s; "
        f"{len(suitable_nodes(resources))} of its nodes have that much in all. "
        "Add nodes, or lower workers or resources"
    )


def _is_placed(group: Any, limits: Limits, seconds: float | None) -> bool:
    began = time.monotonic()
    # Not group.ready(), which starts a worker process only to say so.
    while ray.util.placement_group_table(group)["state"] != "CREATED":
        limits.check_token()
        if limits.expired() or (seconds is not None and time.monotonic() > began + seconds):
            return False
        time.sleep(POLL_SECONDS)
    return True
