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
            reactor.watch(process, 0, on_death)
            connection.peer_died()

    def stop() -> None:
        reactor.watch(process, 0, on_death)
        os.close(process)

    reactor.watch(process, READABLE, on_death)
    connection.cleanups.append(stop)


def watch_silence(connection: "Connection", keep_alive: float) -> None:
    """Drop a remote client that has neither written nor read for its keep-alive time."""
    seen, silent_checks = -1, 0
    timer: Timer
    interval = keep_alive / _CHECKS_PER_KEEP_ALIVE

    def check() -> None:
        nonlocal seen, silent_checks, timer
        # Counting checks, not time, so that a daemon that was itself frozen blames nobody.
        silent_checks = silent_checks + 1 if connection.signs_of_life == seen else 0
        seen = connection.signs_of_life
        if silent_checks < _CHECKS_PER_KEEP_ALIVE:
            timer = connection.reactor.later(interval, check)
        else:
            connection.close(
                UnavailableError(f"the client was silent for its keep_alive of {keep_alive:g} s")
            )

    timer = connection.reactor.later(interval, check)
    connection.cleanups.append(lambda: timer.cancel())


def open_witness(connection: "Connection") -> int:
    """Return a descriptor for the client to keep for as long as it maps the arena.

    Forked children inherit it with the mapping, so its end-of-file proves that no process can see
    the connection's slots: not a client that closed but kept its arrays, nor a child of one.
    """
    watched, witness = os.pipe()
    reactor, bodies = connection.reactor, connection.bodies

    def on_readable(_events: int) -> None:
        if not os.read(watched, 4096):
            reactor.watch(watched, 0, on_readable)
            os.close(watched)
            bodies.release_slots()

    # Not before the connection closes, since its last messages may still name granted slots.
    connection.cleanups.append(lambda: reactor.watch(watched, READABLE, on_readable))
    return witness
