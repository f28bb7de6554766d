"""Streams that run in step: when a node of one fails, the others fail from the same number on."""

from typing import NamedTuple

from execsvc.errors import Error
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.streams.executor import Executor


class Failure(NamedTuple):
    number: int
    """How many the group has had, this one included."""
    node: int
    error: Error


class Group:
    def __init__(self) -> None:
        self._members: dict[Executor, None] = {}
        self._spreading = False
        self._latest: Failure | None = None
        self._changed = Event()

    def add(self, member: Executor) -> None:
        self._members[member] = None
        member.on_failure = self._on_failure

    def remove(self, member: Executor) -> None:
        del self._members[member]
        member.on_failure = None
        self._changed.wake()

    def spread(self, index: int, error: Error) -> None:
        self._spreading = True
        try:
            for member in list(self._members):
                member.fail_from(index, error)
        finally:
            self._spreading = False

    def failure_after(self, seen: int) -> Steps[Failure | None]:
        """Wait for a failure that began here. Returns None once no member is left."""
        while self._latest is None or self._latest.number <= seen:
            if not self._members:
                return None
            yield self._changed
        return self._latest

    def _on_failure(self, index: int, error: Error) -> None:
        if not self._spreading:
            self.spread(index, error)
            self._latest = Failure(self._latest.number + 1 if self._latest else 1, index, error)
            self._changed.wake()
