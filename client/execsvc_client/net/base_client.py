"""What both faces' clients share."""

import time
from typing import Any

from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import open_link
from execsvc_client.core.streams import lanes_of, sync_lanes
from execsvc_client.net.endpoint import Endpoint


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

    def __repr__(self) -> str:
        return f"<execsvc client of {self.target}>"

    def _ask(self, name: str, limits: Limits) -> Steps[Any]:
        link = yield from open_link(self._endpoint, limits)
        return (yield from request(link, name, limits))

    def _cache_stats(self, limits: Limits) -> Steps[dict[str, Any]]:
        return dict(_with_lists((yield from self._ask("cache.stats", limits))))

    def _ping(self, limits: Limits) -> Steps[float]:
        link = yield from open_link(self._endpoint, limits)
        started = time.perf_counter()
        yield from request(link, "ping", limits)
        return time.perf_counter() - started

    def _sync(self, limits: Limits) -> Steps[None]:
        self._endpoint.report_lost_nodes()
        link = yield from open_link(self._endpoint, limits)
        yield from sync_lanes([lane for lane in lanes_of(link) if not lane.private], limits)


def _with_lists(value: Any) -> Any:
    """The wire reads every array as a tuple."""
    if isinstance(value, dict):
        return {key: _with_lists(part) for key, part in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value
