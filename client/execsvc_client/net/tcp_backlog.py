"""Bytes that the kernel has taken from a TCP socket but not yet sent.

When a process is killed with input unread, the kernel resets the connection and drops those bytes.
So a put or an ack has left the process only once they are gone.
"""

import array
import fcntl
import socket
import sys

_SIOCOUTQNSD = 0x894B
_TCP_NOTSENT_LOWAT = 25  # conda's Pythons have no name for it.
_SYSTEM_DEFAULT = 0


class TcpBacklog:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._count = array.array("i", [0])
        self._watching = False

    @classmethod
    def of(cls, sock: socket.socket) -> "TcpBacklog | None":
        if sock.family == socket.AF_UNIX or sys.platform != "linux":
            return None
        backlog = cls(sock)
        try:
            backlog.is_empty()
        except OSError:
            return None  # A sandbox that lacks the call.
        return backlog

    def is_empty(self) -> bool:
        """If it is not, the socket next polls as writable when it is."""
        fcntl.ioctl(self._socket, _SIOCOUTQNSD, self._count)
        waiting = self._count[0] > 0
        # Only while waiting: a low mark would slow large transfers down.
        if waiting != self._watching:
            mark = 1 if waiting else _SYSTEM_DEFAULT
            self._socket.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, mark)
            self._watching = waiting
        return not waiting
