"""Runs the core's steps in the calling task."""

import threading
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from execsvc_client.aio.loops import Loop, Nap, current_loop
from execsvc_client.core.party import Steps, Wait
from execsvc_client.net.connection import Connection

T = TypeVar("T")

_TURN_SECONDS = 0.001


async def run(steps: Steps[T]) -> T:
    loop = current_loop()
    try:
        await loop.check_cancelled()
        while True:
            await _wait(loop, next(steps))
    except StopIteration as stop:
        # No await may follow: a cancellation there would lose a dequeued item.
        result: T = stop.value
        return result
    except BaseException:
        steps.close()
        raise


class Turns:
    """For calls that seldom wait: honours cancellation, and lets other tasks run now and then."""

    def __init__(self) -> None:
        self._loop: Loop | None = None
        self._turn_ends = 0.0

    async def take(self) -> None:
        if self._loop is not None and time.monotonic() < self._turn_ends:
            await self._loop.check_cancelled()
            return
        self._loop = current_loop()
        await self._loop.let_others_run()
        self._turn_ends = time.monotonic() + _TURN_SECONDS


class Sent:
    """Something already on its way to the daemon. Await it to know that the daemon has acted."""

    def __init__(self, confirm: Callable[[], Steps[None]]) -> None:
        self._confirm = confirm

    def __await__(self) -> Generator[Any, None, None]:
        return run(self._confirm()).__await__()


class _Sleeper:
    __slots__ = ("_loop", "_thread", "nap")

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._thread = threading.get_ident()
        self.nap: Nap | None = None

    def __call__(self, error: Any = None) -> None:
        if (nap := self.nap) is None:
            return
        self.nap = None
        # A token can be cancelled in a signal handler, which must not touch the loop directly.
        if error is None and threading.get_ident() == self._thread:
            nap.end()
        else:
            self._loop.call_from_any_thread(nap.end)


async def _wait(loop: Loop, wait: Wait) -> None:
    connection = cast(Connection, wait.link)
    sleeper = _Sleeper(loop)
    try:
        if wait.scope is not None:
            wait.scope.watch(sleeper)
        if wait.ready():
            # So that a loop of calls that are all answered in time still shares the event loop.
            await loop.let_others_run()
        while await _sleep_once(loop, connection, wait, sleeper):
            pass
    finally:
        if connection.leader is sleeper:
            connection.leader = None
        sleeper.nap = None
        connection.dismiss(wait, sleeper)
        if wait.scope is not None:
            wait.scope.unwatch(sleeper)


async def _sleep_once(loop: Loop, connection: Connection, wait: Wait, sleeper: _Sleeper) -> bool:
    """Returns whether to go on waiting."""
    with connection.lock:
        leads = connection.enlist(wait, sleeper)
        # Be wakeable before looking, since a token wakes its waiters without the lock.
        sleeper.nap = nap = loop.new_nap()
        if wait.ready():
            return False
        writing = connection.wants_to_write
    seconds = None if wait.until is None else wait.until - time.monotonic()
    if seconds is not None and seconds <= 0:
        return False
    descriptor = connection.socket.fileno() if leads and connection.socket is not None else None
    await nap.take(seconds, descriptor, writing)
    sleeper.nap = None
    if leads:
        connection.catch_up()
    return not wait.ready()
