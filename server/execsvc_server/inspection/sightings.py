"""What a walk over the daemon finds, before any of it is put in words."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from execsvc_server.inspection.shapes import Cause, Holding, Kind
from execsvc_server.limits.clients import Client
from execsvc_server.queues.hosting import HostedQueue

_NAMES_KEPT = 3


class Actor(NamedTuple):
    """A client or a pipe."""

    number: int | None
    pid: int | None
    who: str


class Reason(NamedTuple):
    cause: Cause
    text: str


UNDER_WAY = Reason("busy", "the daemon is working on it")

Target = tuple[Kind, str, Callable[[], Reason]]
"""What a wait is on, and how to find its reason."""


@dataclass(slots=True)
class Waiting:
    actor: Actor
    what: str
    kind: Kind
    name: str
    since: float
    explain: Callable[[], Reason]
    """Called once the walk is over, since a reason may name any other client."""
    count: int = 1


@dataclass(slots=True)
class Crowd:
    """Those on one side of a queue."""

    sessions: int = 0
    some: list[Actor] = field(default_factory=list)

    def add(self, actor: Actor) -> None:
        self.sessions += 1
        if len(self.some) < _NAMES_KEPT and actor not in self.some:
            self.some.append(actor)


@dataclass(slots=True)
class QueueUse:
    writers: Crowd = field(default_factory=Crowd)
    readers: Crowd = field(default_factory=Crowd)
    oldest_holding: Holding | None = None


class QueueUses(dict[HostedQueue, QueueUse]):
    def __missing__(self, queue: HostedQueue) -> QueueUse:
        return self.setdefault(queue, QueueUse())


def actor_of(client: Client) -> Actor:
    process = None if client.pid is None else f"pid {client.pid}"
    place = " on ".join(filter(None, (process, client.host)))
    name = client.program or f"{client.front} client {client.number}"
    return Actor(client.number, client.pid, f"{name} ({place})" if place else name)


def age(since: float) -> float:
    return round(time.monotonic() - since, 3)
