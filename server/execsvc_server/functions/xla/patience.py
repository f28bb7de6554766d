"""Gives up on a compilation that takes too long. XLA itself cannot be told to stop."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from execsvc.errors import UnimplementedError

MAX_SECONDS = 60.0

_T = TypeVar("_T")
_abandoned: list[threading.Thread] = []
_turn = threading.Lock()


def within_time_limit(compile: Callable[[], _T]) -> _T:
    """One at a time, since no limit counts the compiler's memory."""
    with _turn:
        return _wait_for(compile)


def between_compilations() -> AbstractContextManager[Any]:
    return _turn


def _wait_for(compile: Callable[[], _T]) -> _T:
    # Or each new signature of the same function would take another core.
    if _overdue_one_runs():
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
        raise UnimplementedError(f"XLA had not compiled it after {MAX_SECONDS:g} s")
    if isinstance(outcome[0], Exception):
        raise outcome.pop()
    result: _T = outcome.pop()
    return result


def is_compiling() -> bool:
    return _turn.locked() or _overdue_one_runs()


def _overdue_one_runs() -> bool:
    return any(thread.is_alive() for thread in _abandoned)
