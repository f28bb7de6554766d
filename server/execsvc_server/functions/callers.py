"""Whoever waits for a function, and may give up before it changes a variable."""

from typing import Protocol

from execsvc.errors import CancelledError


class Caller(Protocol):
    @property
    def over(self) -> bool:
        """Turns true, on any thread, when nobody wants the result any more."""


class Committer(Caller, Protocol):
    def commit(self) -> None:
        """Variables are about to change. Raise, if nobody wants that any more."""


class Errand:
    """The caller of a function that runs outside any stream."""

    over = False

    def commit(self) -> None:
        if self.over:
            raise CancelledError("the function was cancelled")
