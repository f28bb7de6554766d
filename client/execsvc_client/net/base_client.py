"""What both faces' clients share."""

import time
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_name
from execsvc.devices import DeviceInfo
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.models import ModelCore
from execsvc_client.core.party import Steps
from execsvc_client.core.source import open_link
from execsvc_client.core.syncing import sync_clients
from execsvc_client.net.endpoint import Endpoint

if TYPE_CHECKING:
    from execsvc_client.cluster.core import ClusterCore


class BaseClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @property
    def target(self) -> str:
        """What another process passes to `connect` to reach this daemon."""
        return ",".join(map(str, self._endpoint.route.addresses))

    @property
    def incarnation(self) -> int:
        """A number that is new each time a daemon starts."""
        return int(self._endpoint.fact("incarnation"))

    @property
    def pid(self) -> int:
        """The daemon's process id."""
        return int(self._endpoint.fact("pid"))

    @property
    def name(self) -> str:
        """The daemon's name as a worker."""
        from execsvc.cluster.view import UNNAMED

        return str(self._endpoint.fact("worker") or UNNAMED)

    def __repr__(self) -> str:
        return f"<execsvc client of {self.target}>"

    def _ask(self, name: str, limits: Limits, *fields: Any) -> Steps[Any]:
        link = yield from open_link(self._endpoint, limits)
        return (yield from request(link, name, limits, *fields))

    def _open_model(
        self, name: str, version: int | None, spread: bool, limits: Limits
    ) -> Steps[ModelCore]:
        if not spread:
            return ModelCore.open(self._endpoint, name, version, limits)
        from execsvc_client.cluster.spreading import open_spread

        return open_spread(self._endpoint, name, version, limits)

    def _cache_stats(self, limits: Limits) -> Steps[dict[str, Any]]:
        return dict(_with_lists((yield from self._ask("cache.stats", limits))))

    def _devices(self, limits: Limits) -> Steps[list[DeviceInfo]]:
        from execsvc_client.devices import installed

        listed = yield from self._ask("device.list", limits)
        devices = [DeviceInfo._make(map(each.get, DeviceInfo._fields)) for each in listed]
        return devices + installed.listed(self.incarnation)

    def _inspect_backend(self, name: str, limits: Limits) -> Steps[dict[str, Any]]:
        facts = yield from self._ask("backend.open", limits, check_name("back end", name))
        return dict(_with_lists(facts))

    def _reset_backend(self, name: str, limits: Limits) -> Steps[int]:
        return int((yield from self._ask("backend.reset", limits, check_name("back end", name))))

    def _ping(self, limits: Limits) -> Steps[float]:
        link = yield from open_link(self._endpoint, limits)
        started = time.perf_counter()
        yield from request(link, "ping", limits)
        return time.perf_counter() - started

    def _sync(self, limits: Limits) -> Steps[None]:
        endpoints = self._endpoint.with_workers()
        # The other workers' streams can be synced while this client's own daemon is down.
        if len(endpoints) == 1 and not self._endpoint.has_loss():
            yield from open_link(self._endpoint, limits)
        yield from sync_clients(endpoints, limits)


def cluster_core(endpoint: Endpoint, timeout: Any, cancel: Any) -> "ClusterCore":
    from execsvc_client.cluster.core import ClusterCore

    return ClusterCore(endpoint, Limits(timeout, cancel))


def _with_lists(value: Any) -> Any:
    """The wire reads every array as a tuple."""
    if isinstance(value, dict):
        return {key: _with_lists(part) for key, part in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value
