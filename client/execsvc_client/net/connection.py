"""A link with its socket, and the rule for who reads it.

A caller that waits reads the socket itself, which saves a hop between threads. Of several callers
one is the leader and reads for all; the others sleep until their own party changes.
"""

import contextlib
import select
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from execsvc.errors import Error, FailedPreconditionError, UnavailableError
from execsvc.spinning import Spinner
from execsvc.wire.limits import MAX_FRAME_BYTES
from execsvc.wire.transport import Transport
from execsvc_client.core.link import Link
from execsvc_client.core.party import Wait
from execsvc_client.net.dial import Dialed
from execsvc_client.net.greeting import SEND_FLAGS
from execsvc_client.net.tcp_backlog import TcpBacklog

if TYPE_CHECKING:
    from execsvc_client.net.tls import ClientTls

Waker = Callable[[], None]


class Connection(Link):
    def __init__(self) -> None:
        super().__init__(SEND_FLAGS)
        self.socket: socket.socket | None = None
        self.tls: ClientTls | None = None
        self.transport: Transport | None = None
        """The socket, or TLS on top of it."""
        self.target = ""
        self._backlog: TcpBacklog | None = None
        self.poll = select.poll()
        """The blocking leader's: the socket, and its bell."""
        self.spinner = Spinner()
        self.leader: Waker | None = None
        self.waiters: dict[Waker, None] = {}
        self.housekeeper_dozes = False
        self.housekeeper_done = False
        # One pair makes two bells: each side listens on its own end, and is rung from the other.
        self.leader_bell, self.housekeeper_bell = socket.socketpair()
        self.leader_bell.setblocking(False)
        self.housekeeper_bell.setblocking(False)

    @property
    def wants_to_write(self) -> bool:
        return self.stuck or self.outbox.busy

    def check(self, outcome_unknown: bool = False) -> None:
        if self.failure is None:
            return
        error = self.ending(outcome_unknown)
        if isinstance(error, UnavailableError) and self.facts is not None and not outcome_unknown:
            # Whoever tries again with the same object would get this for ever.
            error.args = (f"{error}; replace that connection's streams, sessions and leases",)
        raise error

    def attach(self, dialed: Dialed) -> None:
        with self.lock:
            if self.failure is not None:
                dialed.socket.close()
                return
            self.socket, self.shared, self.target = (
                dialed.socket,
                dialed.shared,
                str(dialed.address),
            )
            self.tls, self.transport = dialed.tls, dialed.tls or dialed.socket
            if dialed.tls is not None:
                dialed.tls.start_helper()
            self.outbox.frame_limit = dialed.facts.get("max_frame_bytes", MAX_FRAME_BYTES)
            self._backlog = TcpBacklog.of(dialed.socket)
            self.poll.register(dialed.socket, select.POLLIN)
            self.poll.register(self.leader_bell, select.POLLIN)
            self.heard = time.monotonic()
            self.facts = dialed.facts
            self.flush(for_caller=False)
            self._wake_all()

    def flush(self, for_caller: bool = True) -> None:
        if for_caller and not self.active:
            self._note_activity()
        if self.transport is None or self.failure is not None:
            return
        outbox, backlog = self.outbox, self._backlog
        try:
            if backlog is not None and self.stuck and backlog.is_empty():
                self.departed = outbox.frame_bytes_sent
            emptied = outbox.flush(self.transport)
            while self.holding and emptied:
                self.release_held_nodes()
                if not outbox.busy:
                    break
                emptied = outbox.flush(self.transport)
            if backlog is None or self.departed == outbox.frame_bytes_sent or backlog.is_empty():
                self.departed = outbox.frame_bytes_sent
            self.stuck = self.departed < outbox.frame_bytes_sent or len(outbox.frames) > 0
        except OSError as error:
            if error.errno is None:
                raise  # From a signal handler, not from the socket.
            self._read()  # The daemon may have said why.
            self._lost(error)
            return
        if self.changes.waiters:
            self.changes.wake()
        if (self.stuck or not emptied) and self.leader is not None:
            self.leader()  # So that it waits for room to write, too.

    def catch_up(self) -> None:
        with self.lock:
            if self.socket is not None and self.failure is None:
                self._read()
                if self.holding or self.stuck or self.outbox.busy:
                    self.flush(for_caller=False)

    def enlist(self, wait: Wait, waker: Waker) -> bool:
        """Register a caller that is about to sleep. Hold the lock. Returns whether it leads."""
        if self.gathering is not None:
            self.send_gathered()
        if self.bursts.open:
            self.bursts.end()
            self.flush()
        wait.party.waiters[waker] = self.waiters[waker] = None
        if self.leader is None and self.socket is not None and self.failure is None:
            self.leader = waker
        elif self.leader is waker and self.failure is not None:
            self.leader = None
        return self.leader is waker

    def dismiss(self, wait: Wait, waker: Waker) -> None:
        """Call this after giving up the lead, which is done first and with no call before it."""
        with self.lock:
            wait.party.waiters.pop(waker, None)
            self.waiters.pop(waker, None)
            if self.waiters and self.leader is None:
                next(iter(self.waiters))()
            if not self.active:
                self._note_activity()
            if self.housekeeper_done:
                self.close_if_unused()

    def ring_leader(self) -> None:
        with contextlib.suppress(OSError):
            self.housekeeper_bell.send(b"\0", SEND_FLAGS)

    def ring_housekeeper(self) -> None:
        with contextlib.suppress(OSError):
            self.leader_bell.send(b"\0", SEND_FLAGS)

    def fail(self, error: Error) -> None:
        with self.lock:
            if self.failure is not None:
                return
            self.failure, self.stuck = error, True
            self.ring_housekeeper()
            self.end_parties()
            self._wake_all()

    def close(self) -> None:
        """End every call. The housekeeper then says goodbye to the daemon."""
        with self.lock:
            if self.failure is None:
                self.closed_on_purpose = True
                self.fail(UnavailableError("the client was closed"))

    def close_if_unused(self) -> None:
        """Never while a leader polls: the descriptors' numbers could be given to other files."""
        if self.leader is None:
            for each in (self.socket, self.leader_bell, self.housekeeper_bell):
                if each is not None:
                    each.close()

    def leave_to_parent(self) -> None:
        """In a forked child: close the inherited descriptors, and tell nobody."""
        self.inherited = self.housekeeper_done = self.stuck = True
        self.failure = FailedPreconditionError(
            "this session, stream or handle belongs to the parent process; "
            "make a new one after the fork"
        )
        self.leader = None
        self.waiters.clear()
        self.end_parties()
        self.outbox.clear()
        self.parties.clear()
        self.shared = None
        self.close_if_unused()

    def _read(self) -> None:
        assert self.transport is not None
        try:
            self.inbox.receive(self.transport)
            self.heard = time.monotonic()
            self.dispatch()
            while self.tls is not None and self.tls.pending and self.failure is None:
                self.inbox.receive(self.tls)
                self.dispatch()
        except BlockingIOError:
            pass
        except BaseException as error:
            if isinstance(error, EOFError) or getattr(error, "errno", None) is not None:
                self._lost(error)
            elif self._finish_reading():
                raise

    def _finish_reading(self) -> bool:
        """Ctrl-C struck mid-message, so finish it before anyone else sees the half-way state.

        Returns False if the fault repeats, and so lies with the message.
        """
        try:
            self.inbox.parse()
            self.dispatch()
        except EOFError as error:
            self._lost(error)
        except Exception as error:
            self.fail(UnavailableError(f"cannot handle a message from {self.target}: {error!r}"))
            return False
        except BaseException:
            self.fail(UnavailableError("the connection was interrupted twice in one message"))
            raise
        return True

    def _lost(self, cause: BaseException) -> None:
        reason = getattr(cause, "strerror", None) or "it closed the connection"
        self.fail(UnavailableError(f"lost the daemon at {self.target}: {reason}"))

    def _note_activity(self) -> None:
        self.active = True
        if self.housekeeper_dozes:
            self.ring_housekeeper()

    def _wake_all(self) -> None:
        for wake in self.waiters:
            wake()
