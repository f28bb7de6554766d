"""A link to another daemon: the client's own core, served by the reactor instead of a thread."""

import contextlib
import functools
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.cluster.view import Worker
from execsvc.errors import Error, UnavailableError
from execsvc.items.codec import Body
from execsvc.wire.inbox import Inbox
from execsvc.wire.limits import MAX_FRAME_BYTES
from execsvc.wire.outbox import Outbox
from execsvc_client.core import party
from execsvc_client.core.calls import Call, request
from execsvc_client.core.limits import UNLIMITED, Limits, limits_of
from execsvc_client.core.link import Link
from execsvc_client.core.staging import send_with_body
from execsvc_client.net.dial import Dialed, Route, dial
from execsvc_client.net.greeting import SEND_FLAGS
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.payload import allocate_on_heap
from execsvc_server.runtime.jobs import Event, Steps, as_error
from execsvc_server.runtime.poller import READABLE, WRITABLE
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.runtime.timers import Timer

T = TypeVar("T")
Posting = party.Steps[Call]

# A peer that freezes is given up one check before the keep-alive time is out, which leaves room
# to tell the caller.
_CHECKS_PER_KEEP_ALIVE = 8
_SILENT_CHECKS = 6
_IDLE_SECONDS = 60.0


class PeerLink(Link):
    """It takes messages at once, and sends them after the handshake. It never dials twice."""

    def __init__(
        self, reactor: Reactor, route: Route, budget: Budget, label: str, meant: Worker | None
    ) -> None:
        """It fails if another incarnation than the `meant` one answers, waited for or not."""
        super().__init__(SEND_FLAGS)
        self.inbox = Inbox(functools.partial(allocate_on_heap, budget))
        self.outbox = Outbox(SEND_FLAGS, getattr(socket, "MSG_MORE", 0))
        self.label = label
        self.dialed: Dialed | None = None
        self.ended = Event()
        self._reactor = reactor
        self._meant = meant
        self._keep_alive = route.keep_alive or 0.0
        self._sleepers: dict[Callable[[], None], None] = {}
        self._events = self._silent_checks = 0
        self._flush_due = False
        self._used = time.monotonic()
        self._timer = self._check_later()
        threading.Thread(target=self._dial, args=(route,), daemon=True).start()

    def opened(self) -> Steps[dict[str, Any]]:
        """Return the other daemon's facts."""
        if self.facts is None:
            yield from self._sleep(party.Wait(self, self.changes, lambda: bool(self.facts)))
        self.check()
        assert self.facts is not None
        return self.facts

    def ask(self, name: str, *fields: Any, timeout: float | None = None) -> Steps[Any]:
        """Make a call. The other daemon decides its race with `timeout`."""
        limits: Limits = limits_of(timeout, None)
        yield from self.opened()
        return (yield from self.drive(request(self, name, limits, *fields)))

    def post(self, name: str, target: str, body: Body, *fields: Any) -> Posting:
        """A call with a body, on a link that is open. `drive` it, and `wait_for` its answer."""
        return send_with_body(self, name, UNLIMITED, target, body, *fields)

    def wait_for(self, call: Call) -> Steps[Any]:
        return self.drive(call.answer(UNLIMITED))

    def drive(self, exchange: party.Steps[T]) -> Steps[T]:
        """Run one of the client's exchanges as part of a job. Cancelling the job withdraws it."""
        try:
            while True:
                yield from self._sleep(next(exchange))
        except StopIteration as stop:
            result: T = stop.value
            return result
        finally:
            exchange.close()

    def hasten(self, keep_alive: float) -> None:
        """Ping often enough for a daemon whose keep-alive time may be shorter than ours."""
        if 0 < keep_alive < self._keep_alive and self.failure is None:
            self._keep_alive = keep_alive
            self._timer.cancel()
            self._timer = self._check_later()

    def flush(self) -> None:
        self._used = time.monotonic()
        self._flush_soon()

    def catch_up(self) -> None:
        """The reactor reads before it runs a timer, so nothing is ever left lying."""

    def close(self) -> None:
        """Send what the socket takes now, and hang up."""
        self._write()
        self.fail(UnavailableError(f"the link to {self.label} was closed"))

    def fail(self, error: Error) -> None:
        if self.failure is not None:
            return
        self.failure = error
        self._timer.cancel()
        if self.dialed is not None:
            self._reactor.unwatch(self.dialed.socket.fileno())
            self.dialed.socket.close()
        self.end_parties()
        self.outbox.clear()
        for wake in self._sleepers:
            wake()
        self._reactor.soon(self.ended.set)

    def _sleep(self, wait: party.Wait) -> Steps[None]:
        reactor = self._reactor
        while not wait.ready() and self.failure is None:
            seconds = None if wait.until is None else wait.until - time.monotonic()
            if seconds is not None and seconds <= 0:
                return
            woken = Event()
            # Not at once, since the link is in the middle of a message when it wakes a party.
            wake = functools.partial(reactor.soon, woken.set)
            wait.party.waiters[wake] = self._sleepers[wake] = None
            timer = None if seconds is None else reactor.later(seconds, woken.set)
            try:
                yield woken
            finally:
                del wait.party.waiters[wake], self._sleepers[wake]
                if timer is not None:
                    timer.cancel()

    def _dial(self, route: Route) -> None:
        try:
            then = functools.partial(self._attach, dial(route, self.key, 0, lambda: True))
        except Exception as failure:
            error = as_error(failure)
            reason = str(error).partition("; start one with")[0]
            then = functools.partial(self.fail, type(error)(f"cannot reach {self.label}: {reason}"))
        self._reactor.post(then)

    def _attach(self, dialed: Dialed) -> None:
        if (meant := self._meant) is not None:
            try:
                meant._replace(incarnation=dialed.facts["incarnation"]).check(meant.incarnation)
            except Error as error:
                self.fail(error.copy())
        if self.failure is not None:
            dialed.socket.close()
            return
        self.dialed, self.facts, self.heard = dialed, dialed.facts, time.monotonic()
        self._silent_checks = 0
        self.outbox.frame_limit = dialed.facts.get("max_frame_bytes", MAX_FRAME_BYTES)
        self._write()

    def _on_ready(self, events: int) -> None:
        self._silent_checks = 0
        if events & WRITABLE:
            self._flush_soon()
        if events != WRITABLE:
            self._read()

    def _read(self) -> None:
        assert self.dialed is not None
        tls = self.dialed.tls
        try:
            with contextlib.suppress(BlockingIOError):
                self.inbox.receive(tls or self.dialed.socket)
                while tls is not None and tls.pending:
                    self.inbox.receive(tls)
            self.heard = time.monotonic()
            self.dispatch()
        except (EOFError, OSError) as error:
            self._lost(error)
        except Exception as error:
            self.fail(
                UnavailableError(f"cannot handle a message from {self.label}: {error!r:.300}")
            )

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._reactor.at_end_of_turn(self._write)

    def _write(self) -> None:
        self._flush_due = False
        if (dialed := self.dialed) is None or self.failure is not None:
            return
        try:
            emptied = self.outbox.flush(dialed.tls or dialed.socket)
        except OSError as error:
            self._read()  # It may have said why.
            self._lost(error)
            return
        self.departed, self.stuck = self.outbox.frame_bytes_sent, bool(self.outbox.frames)
        self.changes.wake()
        if (events := READABLE if emptied else READABLE | WRITABLE) != self._events:
            self._events = events
            self._reactor.watch(dialed.socket.fileno(), events, self._on_ready)

    def _lost(self, cause: Exception) -> None:
        reason = getattr(cause, "strerror", None) or "it closed the connection"
        self.fail(UnavailableError(f"lost {self.label}: {reason}"))

    def _check_later(self) -> Timer:
        return self._reactor.later(self._keep_alive / _CHECKS_PER_KEEP_ALIVE, self._check)

    def _check(self) -> None:
        """Counts checks, not time, so that a daemon that was itself frozen blames nobody."""
        self._timer = self._check_later()
        self._silent_checks += 1
        in_use = self._sleepers or self.parties or self.ended.is_awaited
        if self._silent_checks > _SILENT_CHECKS:
            self.fail(
                UnavailableError(
                    f"{self.label} did not answer within keep_alive={self._keep_alive:g} s; "
                    "it is frozen or cut off"
                )
            )
        elif not in_use and time.monotonic() - self._used > _IDLE_SECONDS:
            self.close()
        elif self.dialed is not None:
            self.collect()
            self.outbox.add(("ping", 0, None, None))
            self._flush_soon()
