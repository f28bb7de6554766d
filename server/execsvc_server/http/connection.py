"""One client's socket. Its requests are answered one at a time, in order."""

import contextlib
import select
import socket
import time
from collections.abc import Callable

from execsvc.errors import CancelledError, Error, ResourceExhaustedError
from execsvc_server.http import routes
from execsvc_server.http.commons import Commons
from execsvc_server.http.gate import Gate
from execsvc_server.http.heads import Head
from execsvc_server.http.outbox import Outbox
from execsvc_server.http.patience import IDLE_SECONDS, SENDING_SECONDS, STRANGER_SECONDS, Patience
from execsvc_server.http.reader import RequestReader
from execsvc_server.http.responses import STATUS_LINES, Refusal, Response, error_response, status_of
from execsvc_server.inference_protocol.request_log import clean_id, new_id
from execsvc_server.memory.budget import OverBudget
from execsvc_server.net.access import STOPPING
from execsvc_server.net.tls import PlainPeerError, TlsSocket
from execsvc_server.runtime.jobs import Event, Job, Steps, as_error
from execsvc_server.runtime.poller import READABLE, WRITABLE

_MAX_PIPELINED = 16
_JOIN_BYTES = 2**16
_HUNG_UP: int = getattr(select, "POLLRDHUP", 0)
_CLOSE = b"Connection: close\r\n"
_REQUEST_ID = b"X-Request-Id: %s\r\n"
_KEEP_ALIVE = b"Connection: keep-alive\r\n"

# Shared, since the parser copies all that it keeps.
_RECEIVED = memoryview(bytearray(2**18))


class HttpConnection:
    def __init__(
        self, commons: Commons, sock: socket.socket, on_closed: Callable[["HttpConnection"], None]
    ) -> None:
        self.commons = commons
        self.daemon = commons.daemon
        self.body_id = b""
        """The `id` of the request that is being answered, as JSON."""
        self.cancel: Callable[[Error], None] | None = None
        """Stops the work on the request that is being answered."""
        self._gate = gate = Gate(commons, sock, self._close)
        self._sock = TlsSocket(sock, commons.tls) if commons.tls and gate.is_tcp else sock
        self._on_closed = on_closed
        self._reader = RequestReader(gate)
        self._answering: Head | None = None
        self._id = ""
        self._began = 0.0
        self._outbox = Outbox(self._sock, gate, commons.reserve)
        self._unsent = self._outbox.pieces
        self._drained: Event | None = None
        self._unreadable: Error | None = None
        """Why no more requests can be read. It is the answer after those that were."""
        self._patience = Patience()
        self._moved = self._events = 0
        self._streaming = self._advancing = self._finished = self._closed = False
        self._watch()

    @property
    def is_busy(self) -> bool:
        """Whether a drain should wait for it."""
        reader = self._reader
        has_work = self._answering or self._unsent or reader.requests
        return self._gate.client is not None and bool(has_work or reader.mid_body)

    def fail(self, error: Error) -> None:
        if not self._closed:
            self.log_failure(error)
            self.respond(error_response(error))

    def log_failure(self, error: Error) -> None:
        """This also gives the request an id, if it has none."""
        self._id = self._given_id() or new_id()
        head, status = self._answering or self._reader.head, status_of(error)
        what = "request" if head is None else f"{head.method} {head.path!r:.200}"
        # 501 and 505 say that the client asked for something odd.
        is_ours = status in (500, 503, 504) and not (self.daemon.stopping or self._closed)
        failed = f"HTTP {what} failed with {status}"
        self.commons.failures.add(failed, error, is_ours, self._id, self._gate.label)

    def respond(self, response: Response) -> None:
        if self._closed:
            return
        head, (status, headers, pieces) = self._answering, response
        length = sum(map(len, pieces))
        if length > _JOIN_BYTES and status == 200 and not self._has_room_for(length):
            return
        if self._id:
            headers += _REQUEST_ID % self._id.encode()
        if head is None or not head.keep_alive:
            self._finished = True
            headers += _CLOSE
        elif head.is_old:
            headers += _KEEP_ALIVE
        start = b"%s%sContent-Length: %d\r\n\r\n" % (STATUS_LINES[status], headers, length)
        if head is not None and head.method == "HEAD":
            self._unsent.append(start)
        elif length <= _JOIN_BYTES:
            self._unsent.append(b"".join([start, *pieces]))
        else:
            self._unsent.extend([start, *pieces])
        self._answered(status)

    def run(self, steps: Steps[Response | None]) -> None:
        """Answer with the outcome of a job, which returns None if it has streamed its answer."""
        job = Job(steps, self._on_job_ended)
        self.cancel = job.cancel
        job.advance()

    def stream(self, headers: bytes, piece: bytes) -> None:
        """Send part of a response of unknown length. The first part brings the `headers`."""
        head = self._answering
        assert head is not None
        if len(piece) > _JOIN_BYTES:
            self._outbox.make_room(len(piece), is_vital=False)
        if not head.is_old:
            piece = b"%x\r\n%s\r\n" % (len(piece), piece) if piece else b""
        if not self._streaming:
            self._streaming = True
            headers += _REQUEST_ID % self._id.encode() if self._id else b""
            headers += b"" if head.is_old else b"Transfer-Encoding: chunked\r\n"
            headers += _CLOSE if head.is_old or not head.keep_alive else b""
            piece = b"%s%s\r\n%s" % (STATUS_LINES[200], headers, piece)
        self._unsent.append(piece)
        # Later, since a failure to send cancels the job, which is running now.
        self.daemon.reactor.at_end_of_turn(self._advance)

    def drained(self) -> Steps[None]:
        if self._unsent:
            self._drained = Event()
            yield self._drained

    def tick(self) -> None:
        reader = self._reader
        if self._unsent:
            stage, seconds, moved = "reading", IDLE_SECONDS, self._moved
        elif self._answering is not None or reader.requests:
            stage, seconds, moved = "waiting", float("inf"), self._moved
        elif self._finished:
            stage, seconds, moved = "leaving", SENDING_SECONDS, 0
        elif reader.mid_request:
            stage, seconds, moved = "sending", SENDING_SECONDS, self._moved
        else:
            stage, seconds, moved = "idle", IDLE_SECONDS, 0
        if self._gate.client is None:
            seconds, moved = STRANGER_SECONDS, 0
        if not self._patience.runs_out((stage, reader.completed), seconds, moved):
            return
        if stage == "sending":
            slow = f"the request came too slowly: it fell {seconds:g} s behind 1 KiB a second"
            self._stop_reading(Refusal(slow, 408))
            self._advance()
        else:
            self._close()

    def shut_down(self) -> None:
        if self._answering is not None and not self._streaming:
            cancel, self._answering = self.cancel, None
            self._advancing = True
            self.fail(STOPPING.copy())
            self.cancel = cancel
            self._send()
        self._close()

    def _has_room_for(self, nbytes: int) -> bool:
        head = self._answering
        try:
            self._outbox.make_room(nbytes, is_vital=head is None or head.method != "POST")
        except OverBudget as error:
            self.fail(as_error(error))
            return False
        return True

    def _given_id(self) -> str:
        return self._id or (clean_id(self.body_id[1:-1].decode()) if self.body_id else "")

    def _on_events(self, events: int) -> None:
        if events & ~WRITABLE:
            if not self._events & READABLE:
                self._close()
                return
            self._receive()
        self._advance()

    def _receive(self) -> None:
        try:
            count = self._sock.recv_into(_RECEIVED)
        except BlockingIOError:
            return
        except PlainPeerError:
            self.fail(Refusal("this port speaks TLS, since tls_cert is set; use https://"))
            count = 0
        except OSError:
            count = 0
        if not count:
            self._on_end_of_input()
        elif self._unreadable is None and not self._finished:
            self._moved += count
            try:
                self._reader.feed(_RECEIVED[:count])
            except Error as error:
                self._stop_reading(as_error(error))

    def _on_end_of_input(self) -> None:
        """TCP cannot tell a client that has left from one that only stopped sending."""
        if self._reader.mid_request and self._answering is None and not self._unsent:
            self._id = self._reader.id
            self.fail(Refusal("the request ended before it was complete"))
        self._close()

    def _stop_reading(self, why: Error) -> None:
        self._unreadable = why
        self._reader.close()

    def _advance(self) -> None:
        """Start what can be started, and send all that is answered in one write."""
        if self._closed or self._advancing:
            return
        requests, met_overload = self._reader.requests, False
        self._advancing = True
        while requests and self._is_free() and len(self._unsent) < _MAX_PIPELINED:
            request = requests.popleft()
            self._answering, self._id = request.head, request.id
            if self.daemon.reactor.trace is not None:
                self._began = time.monotonic()
            try:
                routes.dispatch(self, request)
            except Exception as failure:
                met_overload = isinstance(failure, ResourceExhaustedError)
                self.fail(as_error(failure))
            if self._unsent and len(self._unsent[-1]) > _JOIN_BYTES:
                break
        if not requests and (self._unreadable or self._reader.owes_continue) and self._is_free():
            self._answer_unfinished()
        self._advancing = False
        if self._unsent:
            self._send()
        if met_overload and self._is_between_requests():
            self._turn_away()
        elif requests or self._unsent or self._events != READABLE:
            self._watch()

    def _turn_away(self) -> None:
        self._events, descriptor = 0, self._sock.fileno()
        self.daemon.reactor.unwatch(descriptor)
        self.commons.turned_away.add(descriptor, self._on_look)

    def _on_look(self) -> None:
        self._receive()
        self._advance()

    def _is_free(self) -> bool:
        return self._answering is None and not self._finished

    def _is_between_requests(self) -> bool:
        reader = self._reader
        has_more = reader.requests or reader.mid_request or self._unsent
        return self._is_free() and not (has_more or self._closed)

    def _answer_unfinished(self) -> None:
        if self._unreadable is not None:
            self._id = self._reader.id
            self.fail(self._unreadable)
        else:
            self._reader.owes_continue = False
            self._unsent.append(STATUS_LINES[100] + b"\r\n")

    def _on_job_ended(self, response: Response | None, error: Error | None) -> None:
        if self._closed:
            return
        if not self._streaming:
            if response is None:
                self.fail(error or CancelledError("no answer"))
            else:
                self.respond(response)
            return
        head, self._streaming = self._answering, False
        assert head is not None
        self._finished = head.is_old or not head.keep_alive or error is not None
        self._unsent.append(b"" if head.is_old or error is not None else b"0\r\n\r\n")
        self._answered(200)

    def _answered(self, status: int) -> None:
        if self._began:
            self._record_span(status)
        self._answering = self.cancel = None
        self._id, self.body_id = "", b""
        if self._finished:
            self._reader.close()
            self._reader.requests.clear()
        reader = self._reader
        if reader.requests or reader.mid_request or self._unreadable or self._advancing:
            self._advance()
            return
        self._send()
        if self._unsent or self._events != READABLE:
            self._watch()

    def _record_span(self, status: int) -> None:
        head, began, self._began = self._answering, self._began, 0.0
        if head is not None and (trace := self.daemon.reactor.trace) is not None:
            args = {"model": head.model[:200], "request": self._given_id(), "status": status}
            trace.span(self._gate.label, f"{head.method} {head.route:.200}", began, args)

    def _send(self) -> None:
        try:
            self._moved += self._outbox.send()
        except (OSError, OverBudget):
            self._close()
            return
        if self._unsent:
            return
        if self._finished:
            # Closing with a body unread would reset the connection, and lose this answer.
            with contextlib.suppress(OSError):
                self._sock.shutdown(socket.SHUT_WR)
        elif self._drained is not None:
            self.daemon.reactor.soon(self._drained.set)
            self._drained = None

    def _watch(self) -> None:
        if self._closed:
            return
        requests = self._reader.requests
        events = READABLE if len(requests) < _MAX_PIPELINED else _HUNG_UP
        if self._unsent or (requests and self._is_free()):
            events |= WRITABLE
        if events != self._events:
            self._events = events
            self.commons.turned_away.discard(self._sock.fileno())
            self.daemon.reactor.watch(self._sock.fileno(), events, self._on_events)

    def _close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with contextlib.suppress(ValueError):  # At shutdown, the reactor may have closed first.
            self.daemon.reactor.unwatch(self._sock.fileno())
        self.commons.turned_away.discard(self._sock.fileno())
        self._sock.close()
        self._reader.close()
        self._reader.requests.clear()
        self._outbox.clear()
        self._gate.leave()
        self._on_closed(self)
        cancel, self.cancel = self.cancel, None
        if cancel is not None:
            cancel(CancelledError("the client went away"))
