"""The HTTP front's life: its addresses, its connections, and the clock that ends slow ones."""

import contextlib
import functools
import socket

import trio

from execsvc_server.daemon import Daemon
from execsvc_server.http.commons import Commons
from execsvc_server.http.connection import HttpConnection
from execsvc_server.http.patience import TICK_SECONDS
from execsvc_server.inference_protocol.announcing import announce
from execsvc_server.net.listeners import accept_all, listening

_OUT_OF_DESCRIPTORS = (
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
    b"Retry-After: 1\r\nConnection: close\r\n\r\n"
    b'{"error":"the daemon has run out of file descriptors; raise its limit (ulimit -n)"}'
)


async def serve_http(
    daemon: Daemon, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    front, has_secret = _Front(daemon), daemon.settings.auth is not None
    with contextlib.ExitStack() as stack:
        bound = [stack.enter_context(listening(each, has_secret)) for each in daemon.settings.http]
        stack.callback(front.close)
        daemon.in_flight.append(front.in_flight)
        async with trio.open_nursery() as nursery:
            for listener, address in bound:
                nursery.start_soon(accept_all, listener, front.accept, _OUT_OF_DESCRIPTORS)
                announce(daemon, "http", address)
            task_status.started()


class _Front:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._commons = Commons(daemon)
        self._connections: set[HttpConnection] = set()
        self._ticking = self._closed = False

    def accept(self, sock: socket.socket) -> None:
        self._daemon.reactor.post(functools.partial(self._connect, sock))

    def in_flight(self) -> int:
        return sum(each.is_busy for each in self._connections)

    def close(self) -> None:
        self._closed = True
        for connection in list(self._connections):
            connection.shut_down()
        self._commons.turned_away.close()

    def _connect(self, sock: socket.socket) -> None:
        if self._closed:
            sock.close()
            return
        self._connections.add(HttpConnection(self._commons, sock, self._connections.discard))
        if not self._ticking:
            self._tick()

    def _tick(self) -> None:
        """One timer for all, since one for each request would cost more than parsing it."""
        self._ticking = bool(self._connections)
        if self._ticking:
            self._daemon.reactor.later(TICK_SECONDS, self._tick)
        for connection in list(self._connections):
            connection.tick()
