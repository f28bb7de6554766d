"""The daemon's side of the handshake: TLS, version, secret, and shared memory."""

import logging
import os
import secrets
import socket
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_seconds
from execsvc.errors import (
    DeadlineExceededError,
    Error,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)
from execsvc.version import VERSION
from execsvc.wire.auth import NONCE_BYTES, is_proof
from execsvc.wire.frames import Message, ProtocolError, pack_frame
from execsvc.wire.limits import MAX_PROGRAM_CHARACTERS, PROTOCOL_VERSION
from execsvc.wire.messages import HANDSHAKE
from execsvc_server.net import liveness
from execsvc_server.net.tls import server_context

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

logger = logging.getLogger("execsvc")

_TCP_SECONDS = 5.0
_UNIX_SECONDS = 10.0
_MAX_PID = 2**32


class Handshake:
    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._expected: str | None = "hello"
        self._nonce = b""
        self._key = 0
        self._keep_alive: float | None = None
        self._wants_shared_memory = False
        self._inheritable = False
        self._is_tcp = connection.socket.family != socket.AF_UNIX
        self._seconds = _TCP_SECONDS if self._is_tcp else _UNIX_SECONDS
        self._host = connection.client.host or ""
        self._strangers = connection.daemon.strangers
        self._timer = connection.reactor.later(self._seconds, self._give_up)
        connection.cleanups.append(self._end_probation)
        connection.inbox.set_trust(False)
        if connection.worker is not None:
            self._timer.cancel()  # It has its load_timeout.
            return
        if self._is_tcp and (context := server_context(connection.daemon.settings)) is not None:
            connection.use_tls(context)
        connection.on_refused = self._log_refusal
        self._strangers.add(self._host, self._evict)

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
        runs: bool | None,
    ) -> None:
        self._connection.takes_runs = bool(runs)
        self._key = secrets.randbits(63) if key is None else key
        self._keep_alive = check_seconds("keep_alive", keep_alive)
        self._wants_shared_memory = bool(shared_memory)
        self._inheritable = bool(inheritable)
        self._note_claims(pid, program)
        if self._connection.daemon.settings.auth is None or self._connection.worker is not None:
            self._welcome()
        else:
            self._nonce = secrets.token_bytes(NONCE_BYTES)
            self._expected = "proof"
            self._connection.send(("challenge", 0, self._nonce))

    def _note_claims(self, pid: int | None, program: str | None) -> None:
        """They are only the client's word, and so are for showing and nothing else."""
        client = self._connection.client
        if client.pid is None and pid is not None and 0 < pid < _MAX_PID:
            client.pid = pid
        if program:
            name = program[:MAX_PROGRAM_CHARACTERS]
            client.program = "".join(each if each.isprintable() else "?" for each in name)

    def _proof(self, digest: bytes) -> None:
        settings = self._connection.daemon.settings
        # Both, always, so that the time taken does not tell which of them matched.
        full, for_inference = [
            secret is not None and is_proof(digest, secret, self._nonce)
            for secret in (settings.auth, settings.inference_auth)
        ]
        if not (full or for_inference):
            raise UnauthenticatedError("the shared secret (auth) is wrong")
        if not full:
            self._wants_shared_memory = False  # The arena holds every client's tensors.
            self._connection.restrict_to_inference()
        self._welcome()

    def _welcome(self) -> None:
        connection, daemon = self._connection, self._connection.daemon
        connection.admit()
        connection.tokens = daemon.tokens.add_owner(self._key)
        connection.cleanups.append(lambda: daemon.tokens.remove_owner(self._key))
        daemon.connections_by_key[self._key] = connection
        connection.cleanups.append(lambda: daemon.connections_by_key.__delitem__(self._key))
        self._expected = None
        self._end_probation()
        connection.on_refused = None
        connection.inbox.set_trust(True, daemon.settings.max_frame_bytes)
        facts = {
            "protocol": PROTOCOL_VERSION,
            "version": VERSION,
            "incarnation": daemon.incarnation,
            "pid": os.getpid(),
            "worker": daemon.settings.name,
            "key": self._key,
            "max_memory": daemon.budget.limit,
            "shared_memory": 0,
            **connection.limit_facts(),
            **daemon.devices.facts,
        }
        peer = liveness.local_peer(connection.socket)
        if peer is not None and not self._inheritable:
            liveness.watch_process(connection, peer.pid)
        elif self._keep_alive and self._is_tcp:
            liveness.SilenceWatch(connection, self._keep_alive)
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

    def _end_probation(self) -> None:
        self._timer.cancel()
        self._strangers.discard(self._host, self._evict)

    def _log_refusal(self, error: Error) -> None:
        if not self._connection.daemon.stopping:
            level, more = self._connection.daemon.refusal_warnings.take()
            place = self._host or "a Unix socket"
            logger.log(level, "refused a client at %s: %s%s", place, error, more)

    def _evict(self) -> None:
        why = "too many connections were shaking hands, and this was the oldest"
        self._connection.close(UnavailableError(why))

    def _give_up(self) -> None:
        self._connection.close(DeadlineExceededError(f"no handshake in {self._seconds:g} s"))
