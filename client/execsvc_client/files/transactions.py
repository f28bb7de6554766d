"""A transaction, and which one the running code is inside."""

import contextvars
import os
import threading

from execsvc.errors import FailedPreconditionError
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.files.file import FileCore

_ENTERED: contextvars.ContextVar[tuple["TransactionCore", ...]] = contextvars.ContextVar(
    "execsvc_transactions", default=()
)


class TransactionCore:
    def __init__(self, source: LinkSource, link: Link) -> None:
        self.link = link
        self.id = link.new_ids()
        self.files: list[FileCore] = []
        self._owner = _owner(source)
        self._state = "open"

    @classmethod
    def around(cls, source: LinkSource) -> "TransactionCore | None":
        """Tasks that were started inside it belong to it. Other threads and processes never do."""
        for each in reversed(_ENTERED.get()):
            if each._owner == _owner(source) and each._state != "committed":
                if each._state == "open":
                    return each
                raise FailedPreconditionError("this task's transaction has ended without it")
        return None

    @classmethod
    def begin(cls, source: LinkSource, limits: Limits) -> Steps["TransactionCore"]:
        if cls.around(source) is not None:
            raise FailedPreconditionError("transactions do not nest")
        self = cls(source, (yield from open_link(source, limits)))
        try:
            yield from request(self.link, "transaction.begin", limits, self.id)
        except BaseException:
            self.leave()
            raise
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def commit(self, limits: Limits) -> Steps[None]:
        self._state = "ending"
        for file in self.files:
            yield from file.close(limits)
            if file.failure is not None:
                raise file.failure.copy()
        yield from request(self.link, "transaction.commit", limits, self.id)
        self._state = "committed"

    def leave(self) -> None:
        """Roll back, unless it was committed. This never waits, so a cancelled task can do it."""
        _ENTERED.set(tuple(each for each in _ENTERED.get() if each is not self))
        if self._state != "committed":
            self._state = "rolled back"
            self.link.tell(("cancel", self.id))
            for file in self.files:
                file.abandon()


def _owner(source: LinkSource) -> tuple[LinkSource, int, int]:
    return source, os.getpid(), threading.get_ident()
