"""Starts a keeper in each reserved place, and stops them all."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from execsvc.address import TcpAddress
from execsvc.cluster.view import listed
from execsvc.errors import (
    AlreadyExistsError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    UnavailableError,
)
from execsvc_client.blocking.client import Client
from execsvc_client.core.limits import Limits
from execsvc_client.net.dial import Route
from execsvc_client.net.endpoint import Endpoint
from execsvc_client.on_ray.directory import keeper_name, nodes_of, worker_name
from execsvc_client.on_ray.keeper import Keeper, Plan
from execsvc_client.on_ray.placing import POLL_SECONDS, count_workers, reserved
from execsvc_client.on_ray.runtime import ray_running
from execsvc_client.on_ray.wishes import Wishes

# Above Ray's own, and below those that the system gives to outgoing connections.
_PORTS = range(20000, 32768)
_PORT_ATTEMPTS = 3
_STOP_SECONDS = 10.0
_JOIN_POLL_SECONDS = 0.5
_CALLS_AT_ONCE = 8


@contextlib.contextmanager
def cluster_running(wishes: Wishes, limits: Limits) -> Iterator[Route]:
    """Yield the way to the leader, once every worker has joined it."""
    with ray_running(wishes.address, wishes.workers or 1, wishes.resources):
        names = list(map(worker_name, range(wishes.workers or count_workers(wishes.resources))))
        if strangers := sorted(wishes.per_worker.keys() - names):
            raise InvalidArgumentError(
                f"per_worker names {listed(strangers)}, but the cluster has {listed(names)}"
            )
        with reserved(len(names), wishes.resources, limits) as group:
            keepers: dict[str, Any] = {}
            try:
                route = _start_on_free_ports(keepers, group, wishes, limits)
                _wait_for_joins(route, names, limits)
                yield route
            finally:
                _stop(keepers)


def _start_on_free_ports(
    keepers: dict[str, Any], group: Any, wishes: Wishes, limits: Limits
) -> Route:
    """The ports are chosen here, so that a daemon has the same one after any restart."""
    for _ in range(_PORT_ATTEMPTS - 1 if wishes.port is None else 0):
        with contextlib.suppress(AlreadyExistsError):
            return _start(keepers, group, wishes, limits)
        _stop(keepers)
    return _start(keepers, group, wishes, limits)


def _start(keepers: dict[str, Any], group: Any, wishes: Wishes, limits: Limits) -> Route:
    nodes = nodes_of(group)
    hosts = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
    # Not the module's generator, which two programs may have seeded alike.
    ports = random.SystemRandom().sample(_PORTS, len(nodes))
    if wishes.port is not None:
        ports = list(range(wishes.port, wishes.port + len(nodes)))
    leader = TcpAddress(hosts[nodes[worker_name(0)]], ports[0], "tls_cert" in wishes.common)
    others = dict(wishes.resources)
    needs = {
        "num_cpus": others.pop("CPU", 0),
        "num_gpus": others.pop("GPU", None),
        "memory": others.pop("memory", None),
        "resources": others,
    }
    actor: Any = ray.remote(max_restarts=-1, max_task_retries=-1)(Keeper)
    for index, name in enumerate(nodes):
        settings = wishes.settings_of(name) | ({"join": str(leader)} if index else {})
        keepers[name] = actor.options(
            name=keeper_name(name),
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, index),
            max_concurrency=_CALLS_AT_ONCE,
            **needs,
        ).remote(Plan(name, ports[index], wishes.route, settings))
    asked = {name: keeper.route.remote() for name, keeper in keepers.items()}
    routes = [_answer_of(name, answer, limits) for name, answer in asked.items()]
    return routes[0]


def _answer_of(name: str, answer: Any, limits: Limits) -> Route:
    while not ray.wait([answer], timeout=POLL_SECONDS)[0]:
        limits.check_token()
        if limits.expired():
            raise limits.timed_out(f"starting the daemon of {name}")
    try:
        found: Route | Error = ray.get(answer)
    except ray.exceptions.RayError as error:
        raise UnavailableError(
            f"Ray cannot run the daemon of {name}; is execsvc installed on its node? {error}"
        ) from None
    if isinstance(found, Error):
        raise type(found)(f"the daemon of {name} cannot start: {found}")
    return found


def _wait_for_joins(route: Route, names: list[str], limits: Limits) -> None:
    with Client(Endpoint(route)) as svc:
        view = svc.cluster_view()
        while late := [name for name in names if name not in view.workers]:
            limits.check_token()
            if limits.expired():
                raise limits.timed_out(f"waiting for {listed(late)} to join {svc.target}")
            with contextlib.suppress(DeadlineExceededError):
                view = svc.cluster_view(newer_than=view.version, timeout=_JOIN_POLL_SECONDS)


def _stop(keepers: dict[str, Any]) -> None:
    """The leader goes last, so that the others have no loss to report."""
    actors = list(keepers.values())
    keepers.clear()
    if not ray.is_initialized():
        return  # They ended with the job.
    try:
        for some in filter(None, (actors[1:], actors[:1])):
            stops = [actor.stop.remote() for actor in some]
            ray.wait(stops, num_returns=len(stops), timeout=_STOP_SECONDS)
    finally:
        for actor in actors:
            ray.kill(actor)
