"""How the daemon learns that a client has gone, or can no longer see shared memory."""

import os
import socket
import struct
from typing import TYPE_CHECKING, NamedTuple

from execsvc.errors import UnavailableError
from execsvc.linux import pidfd_open
from execsvc_server.runtime.poller import READABLE
from execsvc_server.runtime.timers import Timer

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

_CREDENTIALS = struct.Struct("iII")
_CHECKS_PER_KEEP_ALIVE = 4
_EARLY_SHARE = 0.72


class Peer(NamedTuple):
    pid: int
    uid: int


def local_peer(sock: socket.socket) -> Peer | None:
    if sock.family != socket.AF_UNIX or not hasattr(socket, "SO_PEERCRED"):
        return None
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return Peer(*_CREDENTIALS.unpack(credentials)[:2])


def watch_process(connection: "Connection", pid: int) -> None:
    """A child's copy of the socket would hide its parent's death, so watch the process too."""
    try:
        process = pidfd_open(pid)
    except OSError:
        return  # Another pid namespace, or an older kernel: the socket's end must do.
    reactor = connection.reactor

    def on_death(_events: int) -> None:
        if not connection.closed:
            reactor.unwatch(process)
            connection.peer_died()

    def stop() -> None:
        reactor.unwatch(process)
        os.close(process)

    reactor.watch(process, READABLE, on_death)
    connection.cleanups.append(stop)


class SilenceWatch:
    """Drops a remote client that has neither written nor read for its keep-alive time.

    That is up to one check late. With `early`, it is after 72 to 90 % of the time.
    """

    def __init__(self, connection: "Connection", keep_alive: float, early: bool = False) -> None:
        self._connection = connection
        self._keep_alive = keep_alive
        self._interval = keep_alive * (_EARLY_SHARE if early else 1) / _CHECKS_PER_KEEP_ALIVE
        self._seen, self._silent_checks = -1, 0
        self._timer = self._check_later()
        connection.cleanups.append(lambda: self._timer.cancel())

    def _check_later(self) -> Timer:
        return self._connection.reactor.later(self._interval, self._check)

    def _check(self) -> None:
        signs = self._connection.signs_of_life
        # Counting checks, not time, so that a daemon that was itself frozen blames nobody.
        self._silent_checks = self._silent_checks + 1 if signs == self._seen else 0
        self._seen = signs
        if self._silent_checks < _CHECKS_PER_KEEP_ALIVE:
            self._timer = self._check_later()
        else:
            silent = f"the client was silent for its keep_alive of {self._keep_alive:g} s"
            self._connection.close(UnavailableError(silent))


def open_witness(connection: "Connection") -> int:
    """Return a descriptor for the client to keep for as long as it maps the arena.

    Forked children inherit it with the mapping, so its end-of-file proves that no process can see
    the connection's slots: not a client that closed but kept its arrays, nor a child of one.
    """
    watched, witness = os.pipe()
    reactor, bodies = connection.reactor, connection.bodies

    def on_readable(_events: int) -> None:
        if not os.read(watched, 4096):
            reactor.unwatch(watched)
            os.close(watched)
            bodies.release_slots()

    # Not before the connection closes, since its last messages may still name granted slots.
    connection.cleanups.append(lambda: reactor.watch(watched, READABLE, on_readable))
    return witness
