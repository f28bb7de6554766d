"""Where a pipe's items come from, what they go through, and where they end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from execsvc.queues.settings import QueueSettings
from execsvc_server.queues.hosting import HostedQueue

OUTLET_MARK = "outlet "
"""How the names of a source's marks begin."""


@dataclass(frozen=True, slots=True)
class RemoteQueue:
    worker: str
    id: int
    settings: QueueSettings

    @classmethod
    def from_fields(cls, worker: str, fields: Mapping[str, Any]) -> "RemoteQueue":
        known = QueueSettings.__dataclass_fields__.keys() & fields["settings"]
        settings = QueueSettings(**{key: fields["settings"][key] for key in known})
        return cls(worker, fields["id"], settings)

    def __str__(self) -> str:
        return f"queue {self.settings.name!r} on worker {self.worker!r}"


Target = HostedQueue | RemoteQueue


@dataclass(frozen=True, slots=True)
class Route:
    source: HostedQueue
    through: str | None
    version: int | None
    sink: Target
    keep: tuple[str, ...]
    errors: Target | None
    is_function: bool = False
    model_worker: str | None = None
    """Where the model is, if not here."""

    @property
    def is_durable(self) -> bool:
        return self.source.settings.durable and self.sink.settings.durable
