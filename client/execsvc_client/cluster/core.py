"""The cluster's exchanges, for both faces."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_count, check_name, check_reason
from execsvc.cluster.barriers import check_parties
from execsvc.cluster.rendezvous import check_step
from execsvc.cluster.store import Stored, check_key, check_value
from execsvc.cluster.view import UNNAMED, ClusterView, Worker, check_worker_name
from execsvc.errors import InvalidArgumentError, UnavailableError
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import ask, open_link

if TYPE_CHECKING:
    from execsvc_client.net.endpoint import Endpoint


class ClusterCore:
    def __init__(self, endpoint: "Endpoint", limits: Limits) -> None:
        self._endpoint = endpoint
        self._limits = limits

    def set(self, key: str, value: Stored) -> Steps[None]:
        yield from self._ask("kv.set", key, check_value(check_key(key), value))

    def get(self, key: str) -> Steps[Stored]:
        value: Stored = yield from self._ask("kv.get", check_key(key))
        return value

    def keys(self, prefix: str) -> Steps[list[str]]:
        return list((yield from self._ask("kv.list", check_key(prefix, "a prefix", True))))

    def delete(self, key: str) -> Steps[None]:
        yield from self._ask("kv.delete", check_key(key))

    def barrier(self, name: str, parties: object, party: str | None) -> Steps[None]:
        party = None if party is None else check_name("party", party)
        yield from self._ask("barrier", check_name("barrier", name), check_parties(parties), party)

    def view(self, newer_than: int | None = None) -> Steps[ClusterView]:
        version = -1 if newer_than is None else check_count("newer_than", newer_than, least=0)
        return ClusterView.from_wire((yield from self._ask("cluster.view", version)))

    def workers(self) -> Steps[list[str]]:
        return sorted(name for name, each in (yield from self.view()).workers.items() if each.alive)

    def members(self) -> Steps[list[Worker]]:
        """Unlike the view, these can be had while the leader is down."""
        found = yield from self._ask("cluster.members")
        return [Worker(*each[: len(Worker._fields)]) for each in found]

    def update(self, remove: Iterable[str], reset: bool) -> Steps[ClusterView]:
        is_one = isinstance(remove, str) or not isinstance(remove, Iterable)
        names = list(map(check_worker_name, [remove] if is_one else remove))
        return ClusterView.from_wire((yield from self._ask("cluster.update", names, bool(reset))))

    def check_alive(self, name: str) -> Steps[bool]:
        return bool((yield from self._ask("cluster.probe", check_worker_name(name))))

    def worker(self, name: str) -> "Steps[Endpoint]":
        found = yield from self._ask("cluster.find", check_worker_name(name))
        worker = Worker(*found[: len(Worker._fields)])
        if not worker.alive:
            raise UnavailableError(f"the leader has lost worker {name!r} at {worker.address}")
        endpoint = self._endpoint.to_worker(worker.name, worker.address)
        facts = (yield from open_link(endpoint, self._limits)).facts or {}
        if (facts.get("worker") or UNNAMED) != name:
            raise UnavailableError(f"the daemon at {worker.address} is no longer worker {name!r}")
        return endpoint

    def abort_step(self, step: int, reason: str | None) -> Steps[None]:
        if step is None:
            raise InvalidArgumentError("the global rendezvous has no step; use reset_rendezvous()")
        yield from self._ask("rendezvous.abort", check_step(step), check_reason(reason), True)

    def reset_rendezvous(self, step: int | None) -> Steps[None]:
        yield from self._ask("rendezvous.reset", None if step is None else check_step(step), True)

    def _ask(self, name: str, *fields: Any) -> Steps[Any]:
        return ask(self._endpoint, name, self._limits, *fields)
