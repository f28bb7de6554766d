"""The daemon's side of TLS, for the native and HTTP fronts."""

import contextlib
import errno
import functools
import socket
import ssl
from collections.abc import Iterable
from typing import TYPE_CHECKING

from execsvc.wire.tls import HANDSHAKE_RECORD, TlsTransport, load_authorities, load_identity

if TYPE_CHECKING:
    from execsvc_server.settings import Settings

_JOIN_BYTES = 2**16


class PlainPeerError(OSError):
    """The peer does not speak TLS. What is sent from now on goes in the clear, to tell it so."""


def server_context(settings: "Settings") -> ssl.SSLContext | None:
    """Raises `InvalidArgumentError` for a file that is of no use. The files are read once."""
    if settings.tls_cert is None:
        return None
    return _context(settings.tls_cert, settings.tls_key, settings.tls_client_ca)


@functools.cache
def _context(cert: str, key: str | None, client_ca: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    context.num_tickets = 0
    load_identity(context, cert, key)
    if client_ca is not None:
        load_authorities(context, "tls_client_ca", client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class TlsSocket(TlsTransport):
    """Stands in for an accepted, non-blocking socket. The handshake happens inside its reads.

    A failed handshake is an `ssl.SSLError`, which is an `OSError`. After a read with room for less
    than 256 KiB, read again while `pending`.
    """

    def __init__(self, sock: socket.socket, context: ssl.SSLContext) -> None:
        super().__init__(sock, context)
        self._socket = sock
        self._speaks_tls: bool | None = None

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, data: bytes | bytearray | memoryview, flags: int = 0, /) -> int:
        if self._speaks_tls is False:
            return self._socket.send(data, flags)
        return super().send(data, flags)

    def sendmsg(self, pieces: Iterable[bytes | memoryview], /) -> int:
        joined = bytearray()
        for piece in pieces:
            if not joined and len(piece) >= _JOIN_BYTES:
                return self.send(piece)
            joined += piece[: _JOIN_BYTES - len(joined)]
        return self.send(joined)

    def shutdown(self, how: int, /) -> None:
        self._say_goodbye()
        self._socket.shutdown(how)

    def close(self) -> None:
        self._say_goodbye()
        self._socket.close()

    def _say_goodbye(self) -> None:
        with contextlib.suppress(OSError):
            self._cipher.unwrap()
        with contextlib.suppress(OSError):
            self._push(0)

    def _decrypt(self) -> None:
        if self._speaks_tls is None and self._received[0]:
            self._speaks_tls = self._received[0][0] == HANDSHAKE_RECORD
        if self._speaks_tls is False:
            self._received.clear()
            self._end = PlainPeerError(errno.EPROTO, "the peer does not speak TLS")
            return
        super()._decrypt()
        if self._outgoing.pending:
            # The handshake's replies, or an alert. A new socket has room for them.
            with contextlib.suppress(OSError):
                self._push(0)
