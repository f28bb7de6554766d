"""One client: its ids, its calls, and the way from a message to its handler."""

import itertools
import logging
import socket
import time
from typing import TYPE_CHECKING, TypeVar

from execsvc.errors import (
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    error_to_wire,
)
from execsvc.wire.frames import Message
from execsvc.wire.outbox import Transfer
from execsvc_server.limits.handles import HandleRoom
from execsvc_server.limits.threads import ThreadShare
from execsvc_server.net.access import (
    INFERENCE_ONLY,
    MORE_WORK,
    NEW_WORK,
    NOT_FOR_INFERENCE,
    STOPPING,
)
from execsvc_server.net.bodies import Bodies
from execsvc_server.net.burst import Burst
from execsvc_server.net.channel import Channel
from execsvc_server.net.handshake import Handshake
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import as_error
from execsvc_server.runtime.timers import Callback
from execsvc_server.streams.values import Value
from execsvc_server.tokens import OwnedTokens

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon
    from execsvc_server.tracing.recorder import Recorder
    from execsvc_server.workers.worker import Worker

logger = logging.getLogger("execsvc")

P = TypeVar("P", bound=Party)

# Running counts that nobody waits for go out with the next answer, or after this long.
_REPORT_SECONDS = 0.001
_MESSAGES_PER_CHECK = 16
_PUTS = ("put", "put.tagged")


class Connection(Channel):
    tokens: OwnedTokens

    def __init__(
        self, daemon: "Daemon", sock: socket.socket, worker: "Worker | None" = None
    ) -> None:
        self.client = client = daemon.clients.identify(sock, "native")
        if worker is not None:
            client.pid = None  # The daemon made both ends of the socket. The worker will say.
            client.lift_limits()
        super().__init__(daemon.reactor, client.memory, sock)
        self.daemon = daemon
        self.router = daemon.router
        self.inference_only = False
        self.takes_runs = False
        self.node_refusal: Error | None = None
        """Seen when `handle_room` runs out, which it is then made to."""
        self.worker = worker
        """Set if the daemon made this connection itself, for a process that it started."""
        self.bodies = Bodies(self)
        self.parties: dict[int, Party] = {}
        self.handles: dict[int, Value] = {}
        self.handle_room = HandleRoom(self.handles, client.handles, daemon.handle_rooms)
        self.threads = ThreadShare(daemon.reactor, daemon.settings.max_client_threads)
        self.cleanups: list[Callback] = []
        self._transfer_ids = itertools.count()
        self._reports: dict[Party, None] = {}
        self._report_timer_set = False
        self._end_of_run: Callback | None = None
        self._handshake: Handshake | None = Handshake(self)

    def admit(self) -> None:
        """Count the client, now that it has authenticated."""
        if self.worker is None:
            if self.daemon.stopping:
                raise STOPPING.copy()
            self.daemon.clients.add(self.client)

    def limit_facts(self) -> dict[str, int]:
        settings = self.daemon.settings
        return {
            "max_client_memory": self.client.memory.limit,
            "max_frame_bytes": settings.max_frame_bytes,
            "max_nesting": settings.max_nesting,
        }

    def restrict_to_inference(self) -> None:
        self.inference_only, self.node_refusal = True, INFERENCE_ONLY
        self.client.join_inference_pools()
        self.router = self.router.refusing(NOT_FOR_INFERENCE, INFERENCE_ONLY)

    def refuse_new_work(self) -> None:
        """Called when the drain begins, and again as each of the client's leases ends."""
        if any(party.holds_leases for party in self.parties.values()):
            self.router = self.router.refusing(MORE_WORK, STOPPING)
            return
        self.router = self.router.refusing(NEW_WORK, STOPPING)
        self.node_refusal = self.node_refusal or STOPPING
        self.handle_room.release()

    def check_room(self, what: str, concludes: bool = False) -> None:
        """Before anything that may stay for long: a call that waits, a lease or a session.

        Each lease and session may have a call more that `concludes` it, and so makes room.
        """
        count = len(self.parties) - self.client.streams.used - self.client.tokens.used
        limit = self.daemon.settings.max_client_calls
        if count >= limit * (1 + concludes):
            self.daemon.clients.refusals["max_client_calls"] += 1
            raise ResourceExhaustedError(
                f"{what} is refused: this client has {count} waiting calls, leases and sessions, "
                f"and max_client_calls is {limit}; let some end, or raise max_client_calls"
            )

    def check_unused(self, id: int) -> None:
        if id in self.parties:
            raise InvalidArgumentError(f"id {id} is already in use on this connection")

    def add(self, id: int, party: Party) -> None:
        self.check_unused(id)
        self.parties[id] = party

    def value_of(self, handle: int) -> Value:
        value = self.handles.get(handle)
        if value is None:
            if (refusal := self.handle_room.why_missing(handle)) is not None:
                raise refusal.copy()
            raise NotFoundError(f"handle {handle} was freed, or never made on this connection")
        return value

    def find(self, id: int, kind: type[P]) -> P:
        party = self.parties.get(id)
        if not isinstance(party, kind):
            raise NotFoundError(f"this connection has no open {kind.__name__.lower()} with id {id}")
        return party

    def forget(self, id: int, party: Party) -> None:
        if self.parties.get(id) is party:
            del self.parties[id]

    def end(self, id: int) -> None:
        if (party := self.parties.pop(id, None)) is not None:
            party.end()

    def answer(self, message: Message) -> None:
        """Send a reply, behind the running counts that its caller may go on to look at."""
        if self._reports:
            self.send_reports()
        self.send(message)

    def send_error(self, id: int, error: Error) -> None:
        level = logging.ERROR if isinstance(error, InternalError) else logging.DEBUG
        if logger.isEnabledFor(level):
            about = {"client": self.client.label, "request": f"{self.client.number}-{id}"}
            logger.log(level, "%s: %s", error.code, error, extra=about)
        self.answer(("error", id, error_to_wire(error)))

    def report(self, party: Party, urgent: bool) -> None:
        self._reports[party] = None
        if urgent:
            self.reports_due = True
            self.flush_soon()
        elif not self._report_timer_set:
            self._report_timer_set = True
            self.reactor.later(_REPORT_SECONDS, self._on_report_timer)

    def begin_transfer(self, data: memoryview, on_done: Callback) -> Transfer:
        transfer = Transfer(next(self._transfer_ids), [data], on_done)
        self.outbox.begin(transfer)
        self.flush_soon()
        return transfer

    def abandon_transfer(self, transfer: Transfer) -> None:
        self.outbox.abandon(transfer)
        self.flush_soon()

    def after_this_run(self, callback: Callback) -> None:
        """Call back when the puts that arrived together end, before any other message."""
        self.end_run()
        self._end_of_run = callback

    def end_run(self) -> None:
        if (callback := self._end_of_run) is not None:
            self._end_of_run = None
            callback()

    def handle_messages(self, until: float) -> None:
        messages, daemon = self.inbox.messages, self.daemon
        while (handshake := self._handshake) is not None and messages and not self.closed:
            handshake.receive(messages.popleft())
            if handshake.done:
                self._handshake = None
        router, trace = self.router, self.reactor.trace
        checked = router.checked.get
        while messages:
            message = messages.popleft()
            if self._end_of_run is not None and message[0] not in _PUTS:
                self.end_run()
            try:
                handler = checked((message[0], *map(type, message)))
                if trace is None:
                    (handler or router.route(message))(self, *message[1:])
                else:
                    self._handle_traced(trace, message)
            except Exception as failure:
                self._refuse(message[1], as_error(failure))
            daemon.messages += 1
            if (not daemon.messages % _MESSAGES_PER_CHECK or message[0] == "node.ops") and (
                self.congested or time.monotonic() > until
            ):
                break
        if self._end_of_run is not None:
            self.end_run()

    def send_reports(self) -> None:
        reports, self._reports = self._reports, {}
        self.reports_due = False
        for party in reports:
            party.report()

    def on_burst_ended(self, burst: Burst) -> None:
        self.bodies.close_burst(burst)

    def on_closed(self, error: Error | None) -> None:
        if error is not None and not self.daemon.stopping:
            level, more = self.daemon.drop_warnings.take()
            about = {"client": self.client.label}
            logger.log(level, "dropped a client: %s%s", error, more, extra=about)
        self.daemon.connections.discard(self)
        with self.daemon.queues.withdrawing_together():
            while self.parties:
                self.parties.popitem()[1].end()
        self.daemon.queues.delete_owned_by(self)
        self.handles.clear()
        self.handle_room.release()
        self.client.leave()
        self._reports.clear()
        for cleanup in self.cleanups:
            cleanup()
        self.cleanups.clear()
        self._handshake = None  # A cycle would keep all of this until a full collection.
        if not self.daemon.connections:
            self.daemon.on_no_clients()

    def _handle_traced(self, trace: "Recorder", message: Message) -> None:
        handler, began = self.router.route(message), time.monotonic()
        try:
            handler(self, *message[1:])
        finally:
            trace.span(self.client.label, message[0], began, {"id": message[1]})

    def _refuse(self, id: int, error: Error) -> None:
        party = self.parties.get(id)
        if party is None or not party.fail(error):
            self.send_error(id, error)

    def _on_report_timer(self) -> None:
        self._report_timer_set = False
        self.send_reports()
