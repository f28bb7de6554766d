"""File work on a thread, which a caller that gives up need not wait for."""

from collections.abc import Callable
from typing import TypeVar

from execsvc.errors import CancelledError
from execsvc_server.files.failures import translated
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.runtime.scheduler import Workers

T = TypeVar("T")

CheckWanted = Callable[[], None]
"""Raises once the caller has given up."""


def while_wanted(threads: Workers, what: str, work: Callable[[CheckWanted], T]) -> Steps[T]:
    """Work that is cancelled before it has a thread never begins."""
    wanted = True

    def check_wanted() -> None:
        if not wanted:
            raise CancelledError(f"{what} was cancelled")

    def run() -> T:
        check_wanted()
        with translated(what):
            return work(check_wanted)

    try:
        return (yield from in_thread(threads, run))
    finally:
        wanted = False
