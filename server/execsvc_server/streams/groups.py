"""Streams that run in step: when a node of one fails, the others fail from the same number on."""

from execsvc.errors import Error
from execsvc_server.streams.executor import Executor


class Group:
    def __init__(self) -> None:
        self._members: dict[Executor, None] = {}
        self._spreading = False

    def add(self, member: Executor) -> None:
        self._members[member] = None
        member.on_failure = self._spread

    def remove(self, member: Executor) -> None:
        del self._members[member]
        member.on_failure = None

    def _spread(self, index: int, error: Error) -> None:
        if self._spreading:
            return
        self._spreading = True
        try:
            for member in list(self._members):
                member.fail_from(index, error)
        finally:
            self._spreading = False
