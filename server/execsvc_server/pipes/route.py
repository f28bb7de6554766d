"""Where a pipe's items come from, what they go through, and where they end."""

from dataclasses import dataclass

from execsvc_server.queues.hosting import HostedQueue


@dataclass(frozen=True, slots=True)
class Route:
    source: HostedQueue
    through: str
    version: int | None
    sink: HostedQueue
    keep: tuple[str, ...]
    errors: HostedQueue | None
    is_function: bool = False

    @property
    def is_durable(self) -> bool:
        return self.source.ledger is not None and self.sink.ledger is not None
