"""What a fork does to this process's connections."""

import os
import threading

from execsvc_client.core.tokens import Callback
from execsvc_client.net import private_daemon
from execsvc_client.net.connection import Connection

LOCK = threading.RLock()
"""Held to open a connection, and across a fork, so that a child never inherits half of one."""

CONNECTIONS: set[Connection] = set()

_held: list[Connection] = []


def _before() -> None:
    LOCK.acquire()
    for connection in list(CONNECTIONS):
        connection.lock.acquire()
        _held.append(connection)
        connection.forks += 1
        if connection.shared is not None:
            connection.shared.before_fork()


def _after(in_child: bool) -> None:
    while _held:
        connection = _held.pop()
        if connection.shared is not None:
            connection.shared.after_fork(in_child)
        if in_child:
            connection.leave_to_parent()
        connection.lock.release()
    if in_child:
        CONNECTIONS.clear()
        Callback.pending.clear()
        for daemon in list(private_daemon.RUNNING):
            daemon.leave_to_parent()
    LOCK.release()


os.register_at_fork(
    before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True)
)
