"""Cancellation tokens: a local scope that mirrors the daemon's."""

import contextlib
import functools
import logging
import os
import time
import weakref
from collections.abc import Callable
from typing import Any

from execsvc.cancellation import Scope, Watcher
from execsvc.checks import check_seconds
from execsvc.errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
)
from execsvc_client.core.calls import VERDICT_SECONDS, request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, Steps, Wait
from execsvc_client.core.source import LinkSource, is_meant, open_link
from execsvc_client.core.threads import start_thread

TokenName = tuple[int, int] | tuple[int, int, str]
"""Its creator's key, its id, and in a cluster its home: the worker that it was made on."""

_NEVER_MADE = -1
"""An id that every daemon takes for that of a token that has ended."""


class Callback:
    """A user's function that waits for a token, which it keeps alive. It runs at most once."""

    pending: "dict[Callback, TokenCore]" = {}  # noqa: RUF012

    def __init__(self, token: "TokenCore", function: Callable[[], object]) -> None:
        self._function = function
        self.pending[self] = token

    def __call__(self, _error: Error) -> None:
        if self.pending.pop(self, None) is not None:
            try:
                self._function()
            except Exception:
                logging.getLogger("execsvc").exception("a token's on_cancel callback failed")

    def undo(self) -> None:
        if (token := self.pending.pop(self, None)) is not None:
            token.scope.unwatch(self)


def _cancel_scope(scope: Scope, error: Error) -> list[Watcher]:
    """Wake the calls that wait, and return the users' callbacks in the order they were added."""
    callbacks: list[Watcher] = []
    for watcher in reversed(scope.cancel(error)):
        if isinstance(watcher, Callback):
            callbacks.append(watcher)
        else:
            watcher(error)
    return callbacks


def _run_all(callbacks: list[Watcher], error: Error) -> None:
    for callback in callbacks:
        callback(error)


class _Watch(Party):
    """The daemon's word on one token, over one link."""

    def __init__(self, link: Link, scope: Scope, created_here: bool) -> None:
        super().__init__()
        self.id = link.new_ids()
        self.shared = False
        self._link = link
        self._scope = scope
        self._created_here = created_here
        self._forks = link.forks
        self._dropped = False
        link.parties[self.id] = self

    def on_error(self, error: Error) -> None:
        if callbacks := _cancel_scope(self._scope, error):
            # On a thread of their own, since this one holds the connection's lock.
            with contextlib.suppress(RuntimeError):
                start_thread(functools.partial(_run_all, callbacks, error), "execsvc callbacks")
        if self._dropped:
            self.on_dropped()

    def awaits_daemon(self) -> bool:
        return self._scope.error is None and not self._dropped

    def on_dropped(self) -> None:
        self._dropped = True
        # Another process may have the token's name. Once cancelled, an unknown name means the same.
        known_elsewhere = self._created_here and (self.shared or self._forks != self._link.forks)
        if self._scope.error is not None or not known_elsewhere:
            self._link.retire(self.id)

    def on_link_ended(self) -> None:
        if self._link.inherited or (self._link.closed_on_purpose and not self._created_here):
            return
        error = CancelledError(f"the token has ended: {self._link.failure}")
        if self._link.facts is None:
            error.__cause__ = self._link.failure
        if not self._link.closed_on_purpose:
            self.on_error(error)
            return
        for callback in _cancel_scope(self._scope, error):
            assert isinstance(callback, Callback)
            callback.undo()


class _Loan(_Watch):
    """Another worker's word on a token. That worker follows its home for as long as this lasts."""

    def __init__(self, link: Link, token: "TokenCore", is_believed: bool) -> None:
        super().__init__(link, token.scope if is_believed else Scope(), created_here=False)
        self.confirmation = _Confirmation(link, token)

    def on_link_ended(self) -> None:
        """The token outlives that worker."""


class _Confirmation(Party):
    """Keeps a token until another worker has got hold of it, lest its home forget it first."""

    def __init__(self, link: Link, token: "TokenCore") -> None:
        super().__init__()
        self.id = link.new_ids()
        self.token: TokenCore | None = token
        self._link = link
        link.parties[self.id] = self

    def is_over(self) -> bool:
        return self.token is None

    def on_ok(self, _value: Any) -> None:
        self.on_link_ended()
        self._link.parties.pop(self.id, None)

    def on_error(self, _error: Error) -> None:
        self.on_ok(None)  # The loan hears it too.

    def on_link_ended(self) -> None:
        self.token = None
        self.wake()


class TokenCore:
    def __init__(self, source: LinkSource, name: TokenName, scope: Scope | None = None) -> None:
        self.source = source
        self.name = name
        self.home = name[2] if len(name) == 3 else None
        self.scope = scope or Scope()
        self.deadline: float | None = None
        self._watches: weakref.WeakKeyDictionary[Link, int] = weakref.WeakKeyDictionary()
        self._loans: dict[int, int] = {}
        """By the key of the link."""
        self._creator: int | None = None
        """The process that hears from the token's home, and so needs no other worker's word."""
        self._early_on: Link | None = None
        """Its link, if it was made before that link's handshake."""

    @classmethod
    def create(cls, source: LinkSource, timeout: Any, parent: "TokenCore | None") -> "TokenCore":
        seconds = check_seconds("timeout", timeout)
        started = time.monotonic()
        link = source.link()
        scope = Scope(parent.scope if parent else None)
        home = (link.facts or source.facts).get("worker", parent and parent.home)
        # Under the lock, so that ids reach the daemon in rising order.
        with link.lock:
            watch = _Watch(link, scope, created_here=True)
            name = (link.key, watch.id)
            token = cls(source, name if home is None else (*name, home), scope)
            token._creator = None if home is None else os.getpid()
            if link.facts is None:
                token._early_on = link
            if link.failure is None:
                message = ("token.create", watch.id, seconds, parent and parent.name)
                token._start(link, watch, message)
            else:  # As if the link had failed a moment later.
                link.parties.pop(watch.id).on_link_ended()
        deadlines = (
            None if seconds is None else started + seconds,
            parent.deadline if parent else None,
        )
        token.deadline = min((each for each in deadlines if each is not None), default=None)
        return token

    @classmethod
    def create_connected(
        cls, source: LinkSource, timeout: Any, parent: "BaseToken | None"
    ) -> Steps["TokenCore"]:
        """For the face that can wait for a handshake, after which the name is good anywhere."""
        limits = Limits(timeout, parent)
        if (link := source.link()).facts is None:
            try:
                yield from open_link(source, limits)
            except Error:
                if (ending := limits.cancellation) is None:
                    raise
                stillborn = cls(source, (link.key, _NEVER_MADE))
                stillborn.scope.cancel(ending)
                return stillborn
            timeout = limits.remaining()
        return cls.create(source, timeout, limits.token)

    @property
    def error(self) -> Error | None:
        if self.scope.error is None and self.deadline and time.monotonic() >= self.deadline:
            return DeadlineExceededError("the token's time ran out")
        return self.scope.error

    def watch_on(self, link: Link) -> None:
        if self._is_abroad(link):
            self.lend(link)
        else:
            self._check_known(link)
            self.watch_on_own(link)

    def lend(self, link: Link) -> None:
        """Before the link names it, in case that is not its own, or leads to another worker."""
        self._check_known(link)
        if self.home is None or link.key in self._loans or not self._is_abroad(link):
            return
        with link.lock:
            if link.key not in self._loans and link.failure is None:
                loan = _Loan(link, self, is_believed=self._creator != os.getpid())
                link.track(self, loan.id)
                link.send(("token.watch", loan.id, None, self.name))
                link.send(("token.confirm", loan.confirmation.id, None, self.name))
                self._loans[link.key] = loan.id

    def introduce(self, link: Link, limits: Limits) -> Steps[None]:
        """Have another worker ask its home first, so that a cancelled token starts nothing."""
        self.lend(link)
        loan = link.parties.get(self._loans.get(link.key, 0))
        if isinstance(loan, _Loan) and self._creator != os.getpid():
            confirmation = loan.confirmation
            until = time.monotonic() + VERDICT_SECONDS if limits.timeout == 0 else limits.until
            if not confirmation.is_over():
                yield Wait(link, confirmation, confirmation.is_over, until, self.scope)

    def _check_known(self, link: Link | None) -> None:
        """A daemon would take a key that it has yet to hear for that of a client that has gone."""
        if self._early_on is not None and self._early_on is not link:
            self._early_on.settle("token")

    def _is_abroad(self, link: Link) -> bool:
        if self.home is None or link.key == self.name[0]:
            return False
        return link.facts is None or link.facts.get("worker") != self.home

    def watch_on_own(self, link: Link) -> None:
        """For the link of its own client, with whose end it ends."""
        with link.lock:
            if link not in self._watches and self.scope.error is None:
                watch = _Watch(link, self.scope, created_here=False)
                self._start(link, watch, ("token.watch", watch.id, None, self.name))

    def share(self) -> None:
        """Another process is about to learn the name, so it must outlive this object."""
        self._check_known(None)
        for link, id in list(self._watches.items()):
            if isinstance(watch := link.parties.get(id), _Watch):
                watch.shared = True

    def cancel(self) -> Link | None:
        """Returns the link on which the daemon was told, if a caller may wait on it."""
        if self.scope.error is not None and not is_meant(self.scope.error):
            # A failed dial had ended it. Now a loop that retries with it must stop.
            self.scope.error = CancelledError("the token was cancelled")
        # Another worker also ends it on losing touch with its home, which must still be told.
        if self.error is not None and not (self._loans and self._creator != os.getpid()):
            return None
        if self._early_on is not None and self._early_on.was_forked_early:
            logging.getLogger("execsvc").warning(
                "a cancel may be lost: the token's client was still connecting at the fork"
            )
        error = CancelledError("the token was cancelled")
        told = None
        with contextlib.suppress(Error):
            link = self.source.link()
            message = ("token.cancel", 0, None, None, self.name)
            # A signal handler can get here from the middle of another call's bookkeeping.
            if link.lock._is_owned():  # type: ignore[attr-defined]
                link.postponed.append(message)
            else:
                # Together, or the daemon's echo could start the callbacks on another thread.
                with link.lock:
                    link.send(message)
                    callbacks = _cancel_scope(self.scope, error)
                told = link
        if told is None:
            callbacks = _cancel_scope(self.scope, error)
        _run_all(callbacks, error)
        return told

    def ask_if_cancelled(self) -> Steps[bool]:
        if self.error is None:
            limits = Limits(0)
            link = yield from open_link(self.source, limits)
            self.watch_on_own(link)
            yield from request(link, "ping", limits)
        return self.error is not None

    def on_cancel(self, function: Callable[[], object]) -> Callable[[], None]:
        callback = Callback(self, function)
        self.scope.watch(callback)
        if (error := self.error) is not None:
            callback(error)
        else:
            self.watch_on_own(self.source.link())
        return callback.undo

    def _start(self, link: Link, watch: _Watch, message: tuple[Any, ...]) -> None:
        self._watches[link] = watch.id
        link.track(self, watch.id)
        link.send(message)


class BaseToken:
    """A cancellation token of either face. Each face accepts both as `cancel=`."""

    def __init__(self, token: TokenCore) -> None:
        self._token = token

    def __repr__(self) -> str:
        return f"<execsvc token, {'live' if self._token.error is None else 'cancelled'}>"


def check_callback(callback: object) -> None:
    if not callable(callback):
        raise InvalidArgumentError(f"on_cancel needs a function, not {type(callback).__name__}")
