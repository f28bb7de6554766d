"""How any process of a Ray job finds the job's cluster. Ray itself holds the records."""

from typing import Any

import ray

from execsvc.cluster.view import check_worker_name, listed
from execsvc.errors import Error, FailedPreconditionError, NotFoundError, UnavailableError
from execsvc_client.net.dial import Route
from execsvc_client.on_ray.nodes import this_node

_RESTART_SECONDS = 60.0


def worker_name(index: int) -> str:
    return f"worker-{index}"


def group_name() -> str:
    """With the job's id, since jobs may share a namespace."""
    return f"execsvc-{ray.get_runtime_context().get_job_id()}"


def keeper_name(worker: str) -> str:
    return f"{group_name()}-{worker}"


def nodes_of(group: Any) -> dict[str, str]:
    """Return each worker's node, which is empty while Ray looks for one."""
    placed = ray.util.placement_group_table(group)["bundles_to_node_id"]
    return {worker_name(index): placed[index] for index in sorted(placed)}


def job_nodes() -> dict[str, str] | None:
    """Return None if the job has no cluster."""
    try:
        return nodes_of(ray.util.get_placement_group(group_name()))
    except ValueError:
        return None


def route_from_here() -> Route | None:
    """Return the way to this node's daemon, or to the leader from a node that has none."""
    if (nodes := job_nodes()) is None:
        return None
    here = this_node()
    worker = next((name for name, node in nodes.items() if node == here), worker_name(0))
    try:
        keeper: Any = ray.get_actor(keeper_name(worker))
        found: Route | Error = ray.get(keeper.route.remote(), timeout=_RESTART_SECONDS)
    except (ValueError, ray.exceptions.RayError) as error:
        raise UnavailableError(f"Ray is not running the daemon of {worker}: {error}") from None
    if isinstance(found, Error):
        raise UnavailableError(f"the daemon of {worker} is not running: {found}")
    return found


def strategy_for(worker: str) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if this_node() is None or (nodes := job_nodes()) is None:
        raise FailedPreconditionError("this Ray job has no cluster; start one with cluster_on_ray")
    if check_worker_name(worker) not in nodes:
        raise NotFoundError(f"there is no worker named {worker!r}; the cluster has {listed(nodes)}")
    if not nodes[worker]:
        raise UnavailableError(f"Ray has lost the node of {worker}, and has found no other yet")
    return NodeAffinitySchedulingStrategy(nodes[worker], soft=False)
