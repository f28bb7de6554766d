"""The client's side of the protocol's handshake, on a socket that still blocks."""

import array
import contextlib
import functools
import os
import socket
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from execsvc.errors import Error, UnauthenticatedError, UnavailableError, error_from_wire
from execsvc.wire.frames import LENGTH, Message, ProtocolError, pack_frame, unpack_message
from execsvc.wire.limits import (
    LEAST_FRAME_LIMIT,
    MAX_HANDSHAKE_FRAME_BYTES,
    MAX_PROGRAM_CHARACTERS,
    PROTOCOL_VERSION,
)
from execsvc.wire.messages import HANDSHAKE

if TYPE_CHECKING:
    from execsvc.address import Address
    from execsvc_client.net.dial import Route
    from execsvc_client.net.tls import ClientTls

# A program may have restored SIGPIPE's default, which would kill it when the daemon dies.
SEND_FLAGS = getattr(socket, "MSG_NOSIGNAL", 0)

_DESCRIPTOR_ROOM = socket.CMSG_SPACE(2 * array.array("i").itemsize)
_WHOLE_FACTS = ("incarnation", "pid", "key", "max_memory", "shared_memory")


class Line:
    """Short messages, one at a time."""

    tls: "ClientTls | None" = None

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.descriptors: list[int] = []
        """Those that came with the messages, for the caller to close."""

    def exchange(self, message: Message) -> Message:
        # A daemon that has hung up may have said why first.
        with contextlib.suppress(ConnectionError):
            self.write(pack_frame(message))
        return self.receive()

    def receive(self) -> Message:
        (length,) = LENGTH.unpack(self._read_exactly(LENGTH.size))
        if length > MAX_HANDSHAKE_FRAME_BYTES:
            raise ProtocolError("what listens there is not an execsvc daemon")
        return unpack_message(self._read_exactly(length))

    def write(self, data: bytes) -> None:
        self.socket.sendall(data, SEND_FLAGS)

    def read(self, limit: int) -> bytes:
        is_unix = self.socket.family == socket.AF_UNIX
        flags = getattr(socket, "MSG_CMSG_CLOEXEC", 0) if is_unix else 0
        data, ancillary, _, _ = self.socket.recvmsg(limit, _DESCRIPTOR_ROOM, flags)
        for level, kind, payload in ancillary:
            if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                self.descriptors += array.array("i", payload)
        return data

    def _read_exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.read(count - len(data))):
                raise UnavailableError("it closed the connection during the handshake")
            data += more
        return data


def greet(
    line: Line, route: "Route", address: "Address", key: int | None, inheritable: bool = False
) -> dict[str, Any]:
    """Return the daemon's facts."""
    wishes = (route.keep_alive, route.shared_memory, inheritable)
    label, takes_runs = (os.getpid(), _program()), True
    message = line.exchange(("hello", 0, PROTOCOL_VERSION, key, *wishes, *label, takes_runs))
    if message[0] == "challenge":
        secret = None if route.credentials is None else route.credentials.secret()
        if secret is None:
            raise UnauthenticatedError(
                f"the daemon at {address} needs its shared secret; pass auth= or auth_file=, "
                "or set EXECSVC_AUTH or EXECSVC_AUTH_FILE"
            )
        message = line.exchange(("proof", 0, _prover()(secret, _field_of(message))))
    if message[0] != "welcome":
        raise refusal_in(message)
    facts: dict[str, Any] = _field_of(message)
    frame_limit = facts.get("max_frame_bytes", LEAST_FRAME_LIMIT)
    numbers = [*map(facts.get, _WHOLE_FACTS), frame_limit]
    if any(type(n) is not int or n < 0 for n in numbers) or frame_limit < LEAST_FRAME_LIMIT:
        raise ProtocolError("its welcome is malformed")
    return facts


def refusal_in(message: Message) -> Error:
    if message[0] in ("fatal", "error"):
        with contextlib.suppress(LookupError, TypeError, RecursionError):
            return error_from_wire(message[2])
    return ProtocolError(f"it answered with an unexpected {message[0]!r:.40}")


@functools.cache
def _prover() -> Callable[[str, bytes], bytes]:
    from execsvc_client.net import forking

    with forking.LOCK:  # So that no fork lands in the import, which loads OpenSSL.
        from execsvc.wire.auth import prove
    return prove


def _field_of(message: Message) -> Any:
    try:
        return HANDSHAKE[message[0]].arguments(message)[1]
    except Error as error:
        raise ProtocolError(str(error)) from None


def _program() -> str:
    """The script's or module's name, but never its arguments, which may hold secrets."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    name = script if spec is None else str(spec.name).removesuffix(".__main__")
    name = "python" if name in ("", "-", "-c") else name
    return name[:MAX_PROGRAM_CHARACTERS].encode(errors="replace").decode()
