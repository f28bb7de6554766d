"""One socket on the reactor: reads, hands over messages at a fair pace, and writes."""

import contextlib
import functools
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from execsvc.errors import Error, FailedPreconditionError, UnavailableError, error_to_wire
from execsvc.wire.frames import Message, ProtocolError, pack_frame
from execsvc.wire.inbox import Inbox
from execsvc.wire.outbox import Outbox
from execsvc.wire.tls import in_words
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.payload import allocate_on_heap
from execsvc_server.net.burst import MESSAGES_AT_ONCE, Burst
from execsvc_server.net.tls import PlainPeerError, TlsSocket
from execsvc_server.runtime.poller import READABLE, WRITABLE
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.runtime.timers import Callback

# With this much unread, a client gets no more service until it reads. It stalls only itself.
_CONGESTED_BYTES = 2**20
_TURN_SECONDS = 0.001
_BURST_POLL_SECONDS = 0.001
_STALLED_BURST_POLL_SECONDS = 0.5


class Channel(ABC):
    def __init__(self, reactor: Reactor, budget: Budget, sock: socket.socket) -> None:
        self.reactor = reactor
        self.socket = sock
        self.on_refused: Callable[[Error], None] | None = None
        """Until the handshake is over, this is told why the channel closed, not `on_closed`."""
        self._transport: socket.socket | TlsSocket = sock
        self._tls: TlsSocket | None = None
        allocate = functools.partial(allocate_on_heap, budget)
        self.inbox = Inbox(allocate, joins="put", most=MESSAGES_AT_ONCE)
        self.outbox = Outbox()
        self.closed = False
        self.signs_of_life = 0
        self.reports_due = False
        self._burst: Burst | None = None
        self._unfinished: tuple[Burst, list[Message]] | None = None
        """A burst that is only partly decoded, and the messages that came behind it."""
        self._events = 0
        self._flush_due = False
        self._resume_due = False
        self._deaf = False
        self._peer_gone = False
        self._input_ended = False
        self._input_error: Error | None = None
        self._when_drained: dict[Callback, None] = {}
        self._watch(READABLE)

    @abstractmethod
    def handle_messages(self, until: float) -> None:
        """Take messages from the inbox, until that time or until `congested`."""

    @abstractmethod
    def send_reports(self) -> None: ...

    @abstractmethod
    def on_burst_ended(self, burst: Burst) -> None: ...

    @abstractmethod
    def on_closed(self, error: Error | None) -> None: ...

    @property
    def congested(self) -> bool:
        return len(self.outbox.frames) > _CONGESTED_BYTES

    def use_tls(self, context: ssl.SSLContext) -> None:
        self._transport = self._tls = TlsSocket(self.socket, context)

    def send(self, message: Message) -> None:
        self.outbox.frames += pack_frame(message)
        if not self._flush_due:
            self._flush_due = True
            self.reactor.at_end_of_turn(self._flush)

    def flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self.reactor.at_end_of_turn(self._flush)

    def when_drained(self, callback: Callback) -> None:
        self._when_drained[callback] = None

    def begin_burst(self, burst: Burst) -> None:
        self._burst = burst
        if self.inbox.messages or self.inbox.paused or self._input_ended:
            self._read_burst(last=True)
        else:
            self._poll_later(burst, _BURST_POLL_SECONDS)

    def peer_died(self) -> None:
        """Serve what the peer wrote before it died, and then close."""
        if not self.closed:
            self._peer_gone = self._deaf = True
            self._resume_soon()

    def close(self, error: Error | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        self._watch(0)
        if error is not None:
            self.outbox.transfers.clear()
            self.outbox.add(("fatal", 0, error_to_wire(error)))
        with contextlib.suppress(OSError):
            self.outbox.flush(self._transport)
        try:
            if error is not None and self.on_refused is not None:
                self.on_refused(error)
                error = None
            self.on_closed(error)
        finally:
            # Last, because a client that closes takes this as word that its leases are back.
            self._transport.close()
            self._transport, self._tls, self.on_refused = self.socket, None, None
            self.inbox.clear()
            self._unfinished = None
            self.outbox.clear()
            self._when_drained.clear()

    def _on_ready(self, events: int) -> None:
        if self.closed:
            return
        self.signs_of_life += 1
        if events & WRITABLE:
            self.flush_soon()
            if events == WRITABLE:
                return
        if self._resume_due:
            return  # Its turn is booked, and it gets only one.
        inbox = self.inbox
        if not inbox.messages and not self._input_ended:
            try:
                inbox.receive(self._transport)
                while self._tls is not None and self._tls.pending and not inbox.paused:
                    inbox.receive(self._tls)
            except (EOFError, OSError, ProtocolError) as error:
                self._input_failed(error)
            if self._burst is not None and (inbox.messages or self._input_ended):
                self._read_burst(last=True)
        if inbox.messages:
            self.handle_messages(time.monotonic() + _TURN_SECONDS)
            if inbox.paused or self._unfinished is not None:
                self._decode_more()
        if inbox.messages or self._input_ended or self._peer_gone:
            self._go_on_or_close()
        elif self._tls is not None and self._tls.pending:
            self._resume_soon()

    def _poll_later(self, burst: Burst, seconds: float) -> None:
        def poll() -> None:
            if self._burst is not burst or self.closed:
                return
            if not self.inbox.messages and not self.congested:
                self._read_burst(last=False)
                self._resume_soon()
            # A client that runs would have ended a burst that has stopped growing.
            slower = min(2 * seconds, _STALLED_BURST_POLL_SECONDS)
            self._poll_later(burst, _BURST_POLL_SECONDS if self.inbox.messages else slower)

        self.reactor.later(seconds, poll)

    def _read_burst(self, last: bool) -> None:
        burst = self._burst
        assert burst is not None
        messages = self.inbox.messages
        try:
            first = burst.read(last)
        except ProtocolError as error:
            self._burst_failed(error)
            return
        if burst.has_more:
            self._unfinished = (burst, list(messages))
            messages.clear()
        messages.extendleft(reversed(first))
        if last:
            self._burst = None
            self.on_burst_ended(burst)

    def _decode_more(self) -> None:
        """Afterwards, an empty inbox means that nothing is left to decode."""
        inbox = self.inbox
        if not inbox.messages and self._unfinished is not None:
            burst, behind = self._unfinished
            try:
                inbox.messages += burst.more()
            except ProtocolError as error:
                self._burst_failed(error)
                return
            if not burst.has_more:
                self._unfinished = None
                inbox.messages += behind
        if not inbox.messages and inbox.paused:
            try:
                inbox.parse()
            except ProtocolError as error:
                self._input_failed(error)

    def _burst_failed(self, error: ProtocolError) -> None:
        self._burst = self._unfinished = None
        self.inbox.clear()
        self._input_failed(error)

    def _input_failed(self, error: Exception) -> None:
        if isinstance(error, BlockingIOError):
            self._input_ended = self._peer_gone
            return
        self._input_ended = True
        if isinstance(error, ProtocolError):
            self._input_error = error.copy()
        elif isinstance(error, PlainPeerError):
            self._input_error = FailedPreconditionError(
                "this port of the daemon speaks only TLS; write the target as tls://HOST:PORT"
            )
        elif isinstance(error, ssl.SSLError):
            self._input_error = UnavailableError(f"TLS failed: {in_words(error)}")
        elif self.inbox.mid_frame:
            self._input_error = ProtocolError("truncated frame: the connection ended inside it")

    def _go_on_or_close(self) -> None:
        if self._input_ended and not self.inbox.messages:
            self.close(self._input_error)
        elif self.congested and not self._deaf:
            self.flush_soon()
        elif not self.closed:
            self._resume_soon()

    def _resume_soon(self) -> None:
        if not self._resume_due:
            self._resume_due = True
            self.reactor.soon(self._resume)

    def _resume(self) -> None:
        self._resume_due = False
        if self._deaf:
            self.outbox.clear()
        self._on_ready(READABLE)

    def _flush(self) -> None:
        if self.reports_due:
            self.send_reports()
        self._flush_due = False
        try:
            emptied = self._deaf or self.closed or self.outbox.flush(self._transport)
        except OSError:
            # Keep reading: the peer's last puts and acks may still be in the socket.
            emptied = self._deaf = True
        if self._deaf or self.closed:
            self.outbox.clear()
        if self.closed:
            return
        congested = not emptied and self.congested
        if not congested:
            if self.inbox.messages:
                self._resume_soon()
            if self._when_drained and not self._deaf:
                waiting, self._when_drained = self._when_drained, {}
                for callback in waiting:
                    callback()
        events = (0 if congested else READABLE) | (0 if emptied else WRITABLE)
        if events != self._events:
            self._watch(events)

    def _watch(self, events: int) -> None:
        self._events = events
        self.reactor.watch(self.socket.fileno(), events, self._on_ready)
