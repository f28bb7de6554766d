"""`cluster_on_ray` and `beside`."""

import contextlib
import importlib.util
from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

from execsvc.errors import FailedPreconditionError, missing_extra
from execsvc_client.blocking.client import Client
from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits
from execsvc_client.core.tokens import BaseToken
from execsvc_client.net.dial import Route
from execsvc_client.net.endpoint import Endpoint
from execsvc_client.on_ray.wishes import Wishes

if TYPE_CHECKING:
    from execsvc_client.aio.client import AsyncClient


def cluster_on_ray(
    workers: int | None = None,
    *,
    address: str | None = None,
    resources: Mapping[str, float] | None = None,
    per_worker: Mapping[str, Mapping[str, Any]] | None = None,
    port: int | None = None,
    keep_alive: float = 10,
    timeout: float | None = 120,
    cancel: BaseToken | None = None,
    **settings: Any,
) -> "RayCluster":
    """Run a daemon on each of `workers` Ray nodes, for the length of a `with` or `async with`.

    The block gets a client of the leader. With no `workers`, every node that has the `resources`
    gets a daemon. The Ray cluster is the one that this process has joined, else the one at
    `address` or `$RAY_ADDRESS`, else a new one on this machine.

    Every daemon gets `settings`, as with `connect("local")`, and `per_worker` holds those of single
    workers, by name. Worker N listens on `port` + N. `timeout` and `cancel` limit the start.
    """
    wishes = Wishes.checked(workers, address, resources, port, keep_alive, per_worker, settings)
    _need_ray("cluster_on_ray")
    return RayCluster(wishes, Limits(timeout, cancel))


def beside(worker: str) -> Any:
    """Return the `scheduling_strategy` that puts a Ray task or actor on that worker's node."""
    _need_ray("beside")
    from execsvc_client.on_ray.directory import strategy_for

    return strategy_for(worker)


class RayCluster:
    """Nothing runs until the block is entered."""

    def __init__(self, wishes: Wishes, limits: Limits) -> None:
        self._wishes = wishes
        self._limits = limits
        self._undo: contextlib.ExitStack | None = None
        self._async_undo: contextlib.AsyncExitStack | None = None

    def __enter__(self) -> Client:
        limits = self._begin()
        with contextlib.ExitStack() as stack:
            endpoint = Endpoint(stack.enter_context(self._running(limits)))
            run(endpoint.open(Limits()))
            client = stack.enter_context(Client(endpoint))
            self._undo = stack.pop_all()
        return client

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        undo, self._undo = self._undo, None
        if undo is not None:
            undo.close()

    async def __aenter__(self) -> "AsyncClient":
        from execsvc_client.aio import driver
        from execsvc_client.aio.client import AsyncClient
        from execsvc_client.on_ray.threads import held_on_a_thread

        limits = self._begin()
        async with contextlib.AsyncExitStack() as stack:
            route = await stack.enter_async_context(held_on_a_thread(self._running, limits))
            endpoint = Endpoint(route)
            await driver.run(endpoint.open(Limits()))
            client = await stack.enter_async_context(AsyncClient(endpoint))
            self._async_undo = stack.pop_all()
        return client

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        undo, self._async_undo = self._async_undo, None
        if undo is not None:
            await undo.__aexit__(kind, error, traceback)

    def __repr__(self) -> str:
        return "<execsvc cluster on Ray, for use in a with block>"

    def _begin(self) -> Limits:
        if self._undo is not None or self._async_undo is not None:
            raise FailedPreconditionError("this cluster is running already")
        self._limits.check_token()
        return self._limits.restarted()

    def _running(self, limits: Limits) -> contextlib.AbstractContextManager[Route]:
        from execsvc_client.on_ray.launching import cluster_running

        return cluster_running(self._wishes, limits)


def _need_ray(purpose: str) -> None:
    if importlib.util.find_spec("ray") is None:
        raise missing_extra("ray", purpose)
