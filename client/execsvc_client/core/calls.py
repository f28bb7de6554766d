"""A request and its answer, and the two ways to wait under a deadline and a token."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from execsvc.errors import Error, UnavailableError
from execsvc.items.codec import decode
from execsvc.spinning import SPIN_SECONDS
from execsvc.wire.frames import Message, ProtocolError
from execsvc.wire.parts import join_parts
from execsvc_client.core.answers import ANSWERS, fits
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, ReceivedItem, Steps, Wait

VERDICT_SECONDS = 1.0


class Call(Party):
    __slots__ = ("done", "error", "id", "items", "link", "value")

    spin_seconds = SPIN_SECONDS

    def __init__(self, link: Link) -> None:
        self.waiters = {}
        self.link = link
        self.id = link.new_ids()
        self.done = False
        self.value: Any = None
        self.error: Error | None = None
        self.items: list[ReceivedItem] = []

    def on_ok(self, value: Any) -> None:
        self.value = value
        self._finish()

    def on_error(self, error: Error) -> None:
        self.error = error
        self._finish()

    def on_items(self, first: int, items: Sequence[ReceivedItem], last: bool) -> None:
        if first > len(self.items):
            raise ProtocolError("a call's items have a gap")
        self.items[first:] = items
        if last:
            self._finish()

    def _finish(self) -> None:
        self.done = True
        # Before it leaves the table, after which a repeat of the message would not find it.
        for wake in self.waiters:
            wake()
        self.link.parties.pop(self.id, None)

    def message(self, name: str, limits: Limits, *fields: Any) -> Message:
        if limits.token is not None:
            limits.check_token()
            limits.token.lend(self.link)
        self.link.parties[self.id] = self
        timeout = None if limits.deadline is None else limits.remaining()
        return (name, self.id, timeout, limits.token_name, *fields)

    def make(self, name: str, limits: Limits, fields: Sequence[Any]) -> Steps[Any]:
        try:
            self.link.send(self.message(name, limits, *fields))
        except BaseException:
            self.withdraw()
            raise
        value = yield from self.answer(limits)
        return self._checked(name, value) if name in ANSWERS else value

    def withdraw(self) -> None:
        """Harmless if the daemon never got the call, or has answered it."""
        self.link.parties.pop(self.id, None)
        self.link.tell(("cancel", self.id))

    def _checked(self, name: str, value: Any) -> Any:
        if self.items:  # It was too large for one frame.
            value = join_parts(decode(*part[:2]) for part in self.items)
        if not fits(value, ANSWERS[name]):
            raise self.link.garbled(f"answer to {name}")
        return value

    def first_item(self) -> ReceivedItem:
        if not self.items:
            raise self.link.garbled("answer, which lacks its item")
        return self.items[0][:2]

    def is_over(self) -> bool:
        return self.done or self.link.failure is not None

    def answer(self, limits: Limits) -> Steps[Any]:
        """Wait for the daemon's verdict. Interrupted, it withdraws the call."""
        try:
            if limits.deadline is None and limits.token is None:
                yield Wait(self.link, self, self.is_over)
            if not self.done:
                yield from wait_for_daemon(self.link, self, lambda: self.done, limits)
        finally:
            if not self.done:
                self.withdraw()
        if self.error is not None:
            raise self.error.copy()
        return self.value


class PatientCall(Call):
    """One that takes longer than a round trip, to which waking would still add a third."""

    __slots__ = ()

    spin_seconds = 1e-3


class UnheardCall(Call):
    """A call that only the client's `close` waits for."""

    __slots__ = ()
    holds_up_close = True


def request(link: Link, name: str, limits: Limits, *fields: Any) -> Steps[Any]:
    return Call(link).make(name, limits, fields)


def request_items(link: Link, name: str, limits: Limits, *fields: Any) -> Steps[list[Any]]:
    call = Call(link)
    yield from call.make(name, limits, fields)
    return call.items


def wait_for_daemon(
    link: Link, party: Party, done: Callable[[], bool], limits: Limits
) -> Steps[None]:
    """Wait for something that the daemon decides.

    Its deadline or token does not end the wait: the daemon's verdict does. They only start a clock
    on the daemon's silence.
    """
    scope = limits.scope

    def over() -> bool:
        return done() or link.failure is not None

    def over_or_cancelled() -> bool:
        return over() or (scope is not None and scope.error is not None)

    yield Wait(link, party, over if scope is None else over_or_cancelled, limits.until, scope)
    if done():
        return
    due = time.monotonic()
    while not over():
        give_up = max(due, link.heard) + VERDICT_SECONDS
        if time.monotonic() >= give_up:
            link.catch_up()
            if link.heard <= give_up - VERDICT_SECONDS and not over():
                raise UnavailableError(
                    f"the daemon gave no verdict within {VERDICT_SECONDS:g} s of the call's "
                    "deadline or cancellation; it may be frozen or cut off",
                    outcome_unknown=True,
                )
        yield Wait(link, party, over, give_up)
    if not done():
        link.check(outcome_unknown=True)


def wait_locally(
    link: Link, party: Party, ready: Callable[[], bool], limits: Limits, what: str
) -> Steps[None]:
    """Wait for a state of the client's own, where giving up undoes nothing in the daemon."""
    scope = limits.scope

    def over() -> bool:
        return ready() or link.failure is not None or (scope is not None and bool(scope.error))

    while not ready():
        link.check()
        limits.check_token()
        if limits.expired():
            yield from _hear_present_state(link)
            if ready():
                return
            raise limits.timed_out(what)
        if limits.token is not None:
            limits.token.watch_on(link)
        yield Wait(link, party, over, limits.until, scope)


def wait_until_written(link: Link, limits: Limits) -> Steps[None]:
    """Wait until the messages sent so far have left the process."""
    with link.lock:
        link.check(outcome_unknown=True)
        mark = link.outbox.frame_bytes_sent + len(link.outbox.frames)
    if link.departed < mark:
        yield from wait_for_daemon(link, link.changes, lambda: link.departed >= mark, limits)


def confirm(link: Link | None) -> Steps[None]:
    """Wait until the daemon has acted on a cancellation. One that is gone has nothing to undo."""
    if link is not None and link.failure is None:
        with contextlib.suppress(Error):
            yield from request(link, "ping", Limits(0))


def _hear_present_state(link: Link) -> Steps[None]:
    """The daemon answers a ping after everything that it already owes this connection."""
    try:
        yield from request(link, "ping", Limits(0))
    except UnavailableError as error:
        error.outcome_unknown = False
        raise
