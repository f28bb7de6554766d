"""Runs the core's steps on the calling thread."""

import contextlib
import select
import time
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from execsvc_client.core.party import Steps, Wait
from execsvc_client.net.connection import Connection

T = TypeVar("T")

# `poll` takes a C int of milliseconds.
_LONGEST_POLL_SECONDS = 86_400.0


def run(steps: Steps[T]) -> T:
    try:
        while True:
            _wait(next(steps))
    except StopIteration as stop:
        # No call may follow: Ctrl-C striking there would lose a dequeued item.
        result: T = stop.value
        return result
    except BaseException:
        steps.close()
        raise


class _Sleeper:
    __slots__ = ("_connection", "mailbox", "polling")

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.polling = False
        self.mailbox: SimpleQueue[None] | None = None

    def __call__(self, _error: Any = None) -> None:
        if self.polling:
            self._connection.ring_leader()
        elif self.mailbox is not None:
            self.mailbox.put(None)


def _wait(wait: Wait) -> None:
    connection: Connection = wait.link  # type: ignore[assignment]
    sleeper = _Sleeper(connection)
    try:
        if wait.scope is not None:
            wait.scope.watch(sleeper)
        while _sleep_once(connection, wait, sleeper):
            pass
    finally:
        if connection.leader is sleeper:
            connection.leader = None
        connection.dismiss(wait, sleeper)
        if wait.scope is not None:
            wait.scope.unwatch(sleeper)


def _sleep_once(connection: Connection, wait: Wait, sleeper: _Sleeper) -> bool:
    """Returns whether to go on waiting."""
    with connection.lock:
        leads = connection.enlist(wait, sleeper)
        # Be wakeable before looking, since a token wakes its waiters without the lock.
        sleeper.polling = leads
        if not leads and sleeper.mailbox is None:
            sleeper.mailbox = SimpleQueue()
        if wait.ready():
            return False
        writing = connection.wants_to_write
    seconds = _LONGEST_POLL_SECONDS
    if wait.until is not None:
        seconds = min(seconds, wait.until - time.monotonic())
        if seconds <= 0:
            return False
    if not leads:
        assert sleeper.mailbox is not None
        with contextlib.suppress(Empty):
            sleeper.mailbox.get(timeout=seconds)
        return True
    sock, poll = connection.socket, connection.poll
    assert sock is not None
    try:
        if writing:
            poll.modify(sock, select.POLLIN | select.POLLOUT)
        patience = wait.party.spin_seconds
        ready = connection.spinner.spin(patience, poll.poll, 0) if patience else None
        ready = ready or poll.poll(None if wait.until is None else 1000 * seconds)
    finally:
        sleeper.polling = False
        if writing:
            poll.modify(sock, select.POLLIN)
    for descriptor, _ in ready:
        if descriptor == sock.fileno():
            connection.catch_up()
        else:
            with contextlib.suppress(BlockingIOError):
                connection.leader_bell.recv(4096)
    return not wait.ready()
