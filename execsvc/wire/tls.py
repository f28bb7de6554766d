"""TLS over a non-blocking transport, which then acts like one itself.

The cipher works on memory, not on the socket: one system call then moves many records, and a dead
peer cannot raise SIGPIPE. As in the inbox, each step commits with no call in between.
"""

import errno
import ssl
from collections import deque
from typing import NoReturn

from execsvc.errors import InvalidArgumentError
from execsvc.wire.transport import Transport

HANDSHAKE_RECORD = 0x16
"""The first byte that a TLS peer sends. That of a frame is 0."""

_RECORD_BYTES = 2**14
_LEAST_READ_BYTES = 4096
# With the part of a record that came earlier, this decrypts to less than 256 KiB.
_MOST_READ_BYTES = 2**18 - 2 * _RECORD_BYTES
_FEED_BYTES = 2**16
_WRITE_BYTES = 2**18


class TlsTransport:
    def __init__(self, raw: Transport, context: ssl.SSLContext, host: str | None = None) -> None:
        """`host` is the name that a client expects. Without one, this is the server's side."""
        self._raw = raw
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._cipher = context.wrap_bio(self._incoming, self._outgoing, host is None, host)
        self._received: deque[bytes] = deque()
        self._plain: list[bytes] = []
        self._end: Exception | None = None
        self._unsent: list[bytes | memoryview] = []
        self._counts: list[int] = []
        self._sealed = 0

    @property
    def pending(self) -> bool:
        """Whether a read would succeed that the socket will not announce."""
        return bool(self._plain or self._received or self._end)

    def recv(self, limit: int, /) -> bytes:
        if not self._fill(limit):
            return b""
        records = self._plain[:]
        whole, joined = len(records), b"".join(records)
        rest = joined[limit:]
        self._plain[:whole] = [rest] if rest else []
        return joined[:limit]

    def recv_into(self, target: memoryview, /) -> int:
        room, filled, whole, rest = len(target), 0, 0, b""
        if not self._fill(room):
            return 0
        for record in self._plain[:]:
            count = min(len(record), room - filled)
            target[filled : filled + count] = record[:count]
            filled, whole, rest = filled + count, whole + 1, record[count:]
            if filled == room:
                break
        self._plain[:whole] = [rest] if rest else []
        return filled

    def send(self, data: bytes | bytearray | memoryview, flags: int = 0, /) -> int:
        """Count bytes only once the socket has taken them.

        So after `BlockingIOError`, the next call must begin with the same bytes.
        """
        if not self._sealed:
            self._push(flags)
            self._seal(data[:_WRITE_BYTES])
        self._push(flags)
        count, self._sealed = self._sealed, 0
        return count

    def _fill(self, wanted: int) -> bool:
        """Have some plain text, or else return False at the end of the stream."""
        if not self.pending:
            size = min(max(wanted, _LEAST_READ_BYTES), _MOST_READ_BYTES)
            self._received.extend(map(self._raw.recv, (size,)))
        if self._received:
            self._decrypt()
        if self._plain or isinstance(self._end, EOFError):
            return bool(self._plain)
        raise self._end or BlockingIOError(errno.EAGAIN, "the record is not complete")

    def _decrypt(self) -> None:
        """Not safe from Ctrl-C: `ssl` drops what it has just read if a signal handler raises."""
        try:
            while self._received:
                is_open = self._decrypt_piece(memoryview(self._received[0]))
                del self._received[0]
                if not is_open:
                    self._end = EOFError()
        except ssl.SSLError as error:
            self._received.clear()
            self._end = error.with_traceback(None)

    def _decrypt_piece(self, piece: memoryview) -> bool:
        """Returns whether the stream goes on."""
        # A little at a time, since the cipher's buffer never shrinks.
        for start in range(0, len(piece), _FEED_BYTES):
            self._incoming.write(piece[start : start + _FEED_BYTES])
            try:
                while record := self._cipher.read(_RECORD_BYTES):
                    self._plain.append(record)
            except ssl.SSLWantReadError:
                continue
            return False
        return len(piece) > 0

    def _seal(self, data: bytes | bytearray | memoryview) -> None:
        size = len(data)
        try:
            self._cipher.write(data)
        finally:
            # It writes all or nothing, and Ctrl-C may have struck after it did.
            if self._outgoing.pending:
                self._sealed = size

    def _push(self, flags: int) -> None:
        unsent, counts = self._unsent, self._counts
        if self._outgoing.pending:
            unsent.extend(map(self._outgoing.read, (-1,)))
        while unsent:
            view = memoryview(unsent[0])
            if not counts:
                counts.extend(map(self._raw.send, (view,), (flags,)))
            if rest := view[counts[0] :]:
                unsent[0] = rest
            else:
                del unsent[0]
            del counts[0]


def load_identity(context: ssl.SSLContext, cert: str, key: str | None) -> None:
    """Without `key`, the key is in the certificate's file."""
    where = f"tls_key {key}" if key else f"tls_cert {cert}"

    def refuse_to_prompt() -> NoReturn:
        raise InvalidArgumentError(
            f"the key in {where} is encrypted; write it out without its passphrase "
            "(openssl pkey -in KEY -out PLAIN), to a file that only you can read"
        )

    load_authorities(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "tls_cert", cert)
    try:
        context.load_cert_chain(cert, key, refuse_to_prompt)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise InvalidArgumentError(f"{where} is not the key of tls_cert {cert}") from None
        if error.reason not in (None, "PEM_LIB"):
            raise InvalidArgumentError(f"tls_cert {cert} is unusable: {in_words(error)}") from None
        advice = "" if key else "; name its file with tls_key"
        raise InvalidArgumentError(f"{where} holds no private key in PEM form{advice}") from None
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {where}: {error.strerror}") from None


def load_authorities(context: ssl.SSLContext, setting: str, path: str) -> None:
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:
        raise InvalidArgumentError(f"{setting} {path} holds no certificate in PEM form") from None
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {setting} {path}: {error.strerror}") from None


def in_words(error: ssl.SSLError) -> str:
    reason = getattr(error, "verify_message", None)
    return reason or (error.reason or "unknown error").lower().replace("_", " ")
