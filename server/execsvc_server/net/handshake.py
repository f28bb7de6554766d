"""The daemon's side of the handshake: version, secret, and shared memory."""

import os
import secrets
import socket
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_seconds
from execsvc.errors import DeadlineExceededError, Error, UnauthenticatedError, UnimplementedError
from execsvc.version import VERSION
from execsvc.wire.auth import NONCE_BYTES, is_proof
from execsvc.wire.frames import Message, ProtocolError, pack_frame
from execsvc.wire.limits import PROTOCOL_VERSION
from execsvc.wire.messages import HANDSHAKE
from execsvc_server.net import liveness

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

_HANDSHAKE_SECONDS = 10.0


class Handshake:
    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._expected: str | None = "hello"
        self._nonce = b""
        self._key = 0
        self._keep_alive: float | None = None
        self._wants_shared_memory = False
        self._inheritable = False
        self._timer = connection.reactor.later(_HANDSHAKE_SECONDS, self._give_up)
        connection.cleanups.append(self._timer.cancel)
        if connection.worker is not None:
            self._timer.cancel()  # It has its load_timeout.
        connection.inbox.set_trust(False)

    @property
    def done(self) -> bool:
        return self._expected is None

    def receive(self, message: Message) -> None:
        try:
            if message[0] != self._expected:
                raise ProtocolError(f"expected {self._expected!r}, but got {message[0]!r:.80}")
            if message[0] == "hello":
                self._check_version(message)
                self._hello(*HANDSHAKE["hello"].arguments(message)[2:])
            else:
                self._proof(*HANDSHAKE["proof"].arguments(message)[1:])
        except Error as error:
            self._connection.close(error)
        except OSError:
            self._connection.close()

    def _check_version(self, hello: Message) -> None:
        """Before the other fields, which another version may lay out differently."""
        if hello[2:3] != (PROTOCOL_VERSION,):
            raise UnimplementedError(
                f"the client speaks protocol version {hello[2] if hello[2:] else None!r:.20}, and "
                f"this daemon (execsvc {VERSION}) speaks {PROTOCOL_VERSION}; upgrade the older one"
            )

    def _hello(
        self,
        key: int | None,
        keep_alive: float | None,
        shared_memory: bool | None,
        inheritable: bool | None,
        pid: int | None,
        program: str | None,
    ) -> None:
        self._key = secrets.randbits(63) if key is None else key
        self._keep_alive = check_seconds("keep_alive", keep_alive)
        self._wants_shared_memory = bool(shared_memory)
        self._inheritable = bool(inheritable)
        if self._connection.daemon.settings.auth is None or self._connection.worker is not None:
            self._welcome()
        else:
            self._nonce = secrets.token_bytes(NONCE_BYTES)
            self._expected = "proof"
            self._connection.send(("challenge", 0, self._nonce))

    def _proof(self, digest: bytes) -> None:
        secret = self._connection.daemon.settings.auth
        if secret is None or not is_proof(digest, secret, self._nonce):
            raise UnauthenticatedError("the shared secret (auth) is wrong")
        self._welcome()

    def _welcome(self) -> None:
        connection, daemon = self._connection, self._connection.daemon
        connection.tokens = daemon.tokens.add_owner(self._key)
        connection.cleanups.append(lambda: daemon.tokens.remove_owner(self._key))
        self._expected = None
        self._timer.cancel()
        connection.inbox.set_trust(True)
        facts = {
            "protocol": PROTOCOL_VERSION,
            "version": VERSION,
            "incarnation": daemon.incarnation,
            "pid": os.getpid(),
            "key": self._key,
            "max_memory": daemon.budget.limit,
            "shared_memory": 0,
        }
        peer = liveness.local_peer(connection.socket)
        if peer is not None and not self._inheritable:
            liveness.watch_process(connection, peer.pid)
        elif self._keep_alive and connection.socket.family != socket.AF_UNIX:
            liveness.watch_silence(connection, self._keep_alive)
        shares = self._wants_shared_memory and peer is not None and peer.uid == os.geteuid()
        if not (shares and self._welcome_with_shared_memory(facts)):
            connection.send(("welcome", 0, facts))

    def _welcome_with_shared_memory(self, facts: dict[str, Any]) -> bool:
        connection, arena = self._connection, self._connection.daemon.arena
        if arena is None or connection.outbox.busy:
            return False
        try:
            witness = liveness.open_witness(connection)
        except OSError:
            return False
        try:
            frame = pack_frame(("welcome", 0, facts | {"shared_memory": arena.size}))
            socket.send_fds(connection.socket, [frame], [arena.descriptor, witness])
        finally:
            os.close(witness)
        connection.bodies.arena = arena
        return True

    def _give_up(self) -> None:
        self._connection.close(DeadlineExceededError(f"no handshake in {_HANDSHAKE_SECONDS:g} s"))
