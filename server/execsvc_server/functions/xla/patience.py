"""Gives up on a compilation that takes too long. XLA itself cannot be told to stop."""

import atexit
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.errors import UnimplementedError

MAX_SECONDS = 60.0

_T = TypeVar("_T")
_abandoned: list[threading.Thread] = []


def within_time_limit(compile: Callable[[], _T]) -> _T:
    # Or each new signature of the same function would take another core.
    if _one_still_runs():
        raise UnimplementedError("XLA is still busy with a graph that took too long to compile")
    outcome: list[Any] = []

    def work() -> None:
        try:
            outcome.append(compile())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=work, name="execsvc compiler", daemon=True)
    thread.start()
    thread.join(MAX_SECONDS)
    if not outcome:
        _abandoned.append(thread)
        atexit.register(_skip_teardown)
        raise UnimplementedError(f"XLA had not compiled it after {MAX_SECONDS:g} s")
    if isinstance(outcome[0], Exception):
        raise outcome.pop()
    result: _T = outcome.pop()
    return result


def _one_still_runs() -> bool:
    return any(thread.is_alive() for thread in _abandoned)


def _skip_teardown() -> None:
    """The interpreter's teardown would abort under a compiler that still runs."""
    from execsvc_server.stopping import exit_now

    if _one_still_runs():
        exit_now(0)
