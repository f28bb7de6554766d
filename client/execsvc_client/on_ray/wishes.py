"""The arguments of `cluster_on_ray`, checked before Ray is touched."""

import math
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from execsvc.checks import check_count, check_seconds
from execsvc.cluster.view import MAX_WORKERS, check_worker_name
from execsvc.errors import InvalidArgumentError
from execsvc_client.net.credentials import Credentials
from execsvc_client.net.dial import Route

# Ray reserves nothing for an empty bundle. This is about what an idle daemon and its actor hold.
_LEAST_RESOURCES = {"memory": float(2**27)}
_DECIDED_HERE = ("listen", "name", "join", "advertise")
_CREDENTIAL_FILES = ("auth_file", "tls_ca", "tls_cert", "tls_key")
_COMMON_TO_ALL = ("auth", *_CREDENTIAL_FILES)
_LAST_PORT = 65535


@dataclass(frozen=True, slots=True)
class Wishes:
    workers: int | None
    address: str | None
    resources: dict[str, float]
    port: int | None
    route: Route
    """How clients connect, but for the address."""
    common: dict[str, Any] = field(repr=False)
    per_worker: dict[str, dict[str, Any]] = field(repr=False)

    @classmethod
    def checked(
        cls,
        workers: object,
        address: object,
        resources: object,
        port: object,
        keep_alive: object,
        per_worker: object,
        settings: Mapping[str, Any],
    ) -> "Wishes":
        count = None if workers is None else check_count("workers", workers, most=MAX_WORKERS)
        if not isinstance(address, str | None):
            raise InvalidArgumentError(
                f"address must be that of a Ray cluster, not {address!r:.60}"
            )
        highest = _LAST_PORT + 1 - (count or 1)
        first_port = None if port is None else check_count("port", port, most=highest)
        if not (seconds := check_seconds("keep_alive", keep_alive)):
            raise InvalidArgumentError(f"keep_alive must be a time above 0, not {keep_alive!r}")
        common = _given(settings, _DECIDED_HERE, "cluster_on_ray chooses it for each daemon")
        credentials = _credentials(common)
        common |= {"keep_alive": seconds, **credentials.daemon_settings()}
        route = Route((), credentials.for_own_daemon(credentials.auth), seconds, True, on_ray=True)
        return cls(
            count, address, _resources(resources), first_port, route, common, _own(per_worker)
        )

    def settings_of(self, worker: str) -> dict[str, Any]:
        settings = {**self.common, "name": worker}
        if isinstance(folder := settings.get("data_dir"), str | os.PathLike):
            # A folder has one owner, and nodes may share a disk.
            settings["data_dir"] = os.path.join(folder, worker)
        return settings | self.per_worker.get(worker, {})


def _given(settings: Mapping[str, Any], barred: tuple[str, ...], why: str) -> dict[str, Any]:
    given = {name: value for name, value in settings.items() if value is not None}
    for name in barred:
        if name in given:
            raise InvalidArgumentError(f"{name} cannot be set here: {why}")
    return given


def _credentials(settings: dict[str, Any]) -> Credentials:
    """Take them out of `settings`. A secret's file is read here, since no node need have it."""
    files = {name: settings.pop(name, None) for name in _CREDENTIAL_FILES}
    given = Credentials.given(settings.pop("auth", None), **files)
    return replace(given, auth=given.secret() or secrets.token_hex(32), auth_file=None)


def _resources(resources: object) -> dict[str, float]:
    if not isinstance(resources, Mapping | None):
        raise InvalidArgumentError(
            f'resources must be a dict like {{"CPU": 2, "GPU": 1}}, not {resources!r:.60}'
        )
    for name, amount in (resources or {}).items():
        is_number = isinstance(amount, int | float) and not isinstance(amount, bool)
        if not isinstance(name, str) or not is_number or not 0 <= amount < math.inf:
            raise InvalidArgumentError(
                f"resources maps names to amounts of 0 or more, not {name!r} to {amount!r:.60}"
            )
    asked = {name: float(amount) for name, amount in (resources or {}).items() if amount}
    return asked or dict(_LEAST_RESOURCES)


def _own(per_worker: object) -> dict[str, dict[str, Any]]:
    tables = {} if per_worker is None else per_worker
    if not isinstance(tables, Mapping) or not all(isinstance(t, Mapping) for t in tables.values()):
        raise InvalidArgumentError("per_worker must map each worker's name to a dict of settings")
    barred, why = (*_DECIDED_HERE, *_COMMON_TO_ALL), "it is decided for the whole cluster"
    return {check_worker_name(name): _given(table, barred, why) for name, table in tables.items()}
