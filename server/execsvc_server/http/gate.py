"""Decides from a request's head alone whether a connection's peer may send it."""

import socket

from execsvc.errors import Error
from execsvc_server.http.commons import Commons
from execsvc_server.http.heads import Head
from execsvc_server.limits.clients import Client
from execsvc_server.net.strangers import Close
from execsvc_server.runtime.jobs import as_error


class Gate:
    """A peer is a stranger until it is admitted as a client."""

    def __init__(self, commons: Commons, sock: socket.socket, close: Close) -> None:
        self.daemon = commons.daemon
        self.client: Client | None = None
        self.memory = commons.strangers_memory
        self.is_tcp = sock.family != socket.AF_UNIX
        self._commons = commons
        self._sock = sock
        self._close = close
        self._host = _host_of(sock) if self.is_tcp else "unix"
        self._no_room: Error | None = None
        if not (commons.bearers.required or (commons.tls and self.is_tcp)):
            self._admit()
        if self.client is None:
            commons.strangers.add(self._host, close)

    @property
    def label(self) -> str:
        return self._host if self.client is None else self.client.label

    def check(self, head: Head) -> None:
        if head.is_probe:
            return
        self._commons.origins.check(head, self.is_tcp)
        if head.is_public:
            return
        self._commons.bearers.check(head.authorization, head.path, head.is_inference)
        if self.client is None and self._no_room is None:
            self._admit()
        if self._no_room is not None:
            raise self._no_room.copy()

    def leave(self) -> None:
        self._commons.strangers.discard(self._host, self._close)
        self._close = lambda: None  # Or the connection would be in a cycle.
        if self.client is not None:
            self.client.leave()

    def _admit(self) -> None:
        try:
            self.client = self.daemon.clients.admit(self._sock, "http")
        except Error as error:
            # Kept for the first request that needs a place: a health probe does not.
            self._no_room = as_error(error)
        else:
            self.memory = self.client.memory
            self._commons.strangers.discard(self._host, self._close)


def _host_of(sock: socket.socket) -> str:
    try:
        return str(sock.getpeername()[0])
    except OSError:
        return "gone"
