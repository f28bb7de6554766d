"""Tells which limits refuse calls, and who uses them up. It compares snapshots for the time."""

import time
import weakref
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from execsvc_server.inspection.pacing import Pace
from execsvc_server.inspection.shapes import Consumer, Refusal
from execsvc_server.inspection.sightings import actor_of
from execsvc_server.limits.clients import Client
from execsvc_server.runtime.jobs import Steps

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

_RECENT_SECONDS = 10.0
_MOST_CONSUMERS = 3
_WITHOUT_ALLOWANCE = ("calls", "files")


class _Look(NamedTuple):
    time: float
    counts: Mapping[str, int]
    grew_after: Mapping[str, float]


_last_looks: "weakref.WeakKeyDictionary[Daemon, _Look]" = weakref.WeakKeyDictionary()


def refusal_rows(daemon: "Daemon", pace: Pace) -> Steps[list[Refusal]]:
    look, rows = _look_again(daemon), []
    for setting, count in look.counts.items():
        resource = setting.removeprefix("max_").removeprefix("client_")
        consumers = yield from _consumers(daemon, pace, resource)
        greediest = consumers[0]["used"] if consumers else 0
        if resource in _WITHOUT_ALLOWANCE:
            used, limit = greediest, getattr(daemon.settings, setting)
        else:
            whole, each = getattr(daemon.allowances, resource)
            is_share = setting.startswith("max_client_")
            used, limit = (greediest, each) if is_share else (whole.used, whole.limit)
        rows.append(
            Refusal(
                setting=setting,
                used=used,
                limit=limit,
                count=count,
                recent=look.time - look.grew_after[setting] < _RECENT_SECONDS,
                consumers=consumers,
            )
        )
    return rows


def _look_again(daemon: "Daemon") -> _Look:
    now, counts = time.monotonic(), dict(daemon.clients.refusals)
    last = _last_looks.get(daemon) or _Look(now - daemon.uptime, {}, {})
    grew_after = {
        setting: last.grew_after[setting] if count == last.counts.get(setting) else last.time
        for setting, count in counts.items()
    }
    look = _last_looks[daemon] = _Look(now, counts, grew_after)
    return look


def _consumers(daemon: "Daemon", pace: Pace, resource: str) -> Steps[list[Consumer]]:
    table = daemon.clients
    uses: Counter[Client] = Counter()
    first_of_origin: dict[object, Client] = {}

    def visit(client: Client) -> None:
        if resource == "files":
            uses[client] = client.files
        elif resource != "connections":
            uses[client] = getattr(client, resource.removesuffix("_memory")).used
        elif client in table.all:
            uses[first_of_origin.setdefault(client.origin or client, client)] += 1

    if resource == "calls":
        yield from pace.each(
            daemon.connections, lambda each: uses.update({each.client: len(each.parties)})
        )
    else:
        yield from pace.each([*table.all, *table.gone], visit)
    return [
        Consumer(who=actor_of(client).who, gone=client not in table.all, used=used)
        for client, used in uses.most_common(_MOST_CONSUMERS)
        if used
    ]
