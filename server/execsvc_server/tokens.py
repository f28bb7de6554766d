"""Cancellation tokens, by the name `[key, id]` that their creator gave them.

In a cluster the name ends with the worker that the token was made on, which is its home.
"""

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from execsvc.cancellation import Scope, Watcher
from execsvc.errors import CancelledError, DeadlineExceededError, Error, InvalidArgumentError
from execsvc_server.cluster.mirrors import Mirror, Mirrors
from execsvc_server.memory.budget import Budget
from execsvc_server.runtime.scheduler import Scheduler

_MOST_EARLY_NAMES = 2**12
_NAMES = ((int, int), (int, int, str))
_ENDED = "the token has ended, because the client that made it is gone from this daemon"


class OwnedTokens:
    """The tokens of one connection."""

    def __init__(self, table: "TokenTable") -> None:
        self.scopes: dict[int, Scope] = {}
        self._table = table
        self._latest = -1
        self._early = 0
        self._refused = range(0)
        self._refusal = Scope()

    def find(self, id: int) -> Scope | None:
        # Another process can name a token before its creator's message has been read.
        if id > self._latest and id not in self.scopes and self._early < _MOST_EARLY_NAMES:
            self._early += 1
            self.scopes[id] = Scope()
        return self.scopes.get(id) or (self._refusal if id in self._refused else None)

    def refuse(self, id: int, error: Error) -> None:
        """Whatever names this token fails with the error, though no memory is spent on it."""
        self._refusal.cancel(error)
        self._refused = range(self._refused.start if self._refused else id, id + 1)
        if id > self._latest:
            self._latest = id
            if (named_early := self.scopes.pop(id, None)) is not None:
                self._early -= 1
                self._table.cancel(named_early, error)

    def create(self, id: int, timeout: float | None, parent: Scope | None) -> Scope:
        if id <= self._latest:
            raise InvalidArgumentError(f"token ids must rise, but {id} follows {self._latest}")
        self._early -= id in self.scopes
        scope = self.scopes.setdefault(id, Scope())
        self._latest = id
        if parent is not None and (watchers := scope.attach(parent)):
            assert scope.error is not None
            self._table.tell(watchers, scope.error)
        if timeout is not None:
            self._table.cancel_after(weakref.ref(scope), timeout)
        return scope


class TokenTable:
    def __init__(
        self,
        scheduler: Scheduler,
        together: Callable[[], AbstractContextManager[None]] = nullcontext,
        mirrors: Mirrors | None = None,
    ) -> None:
        """Watchers are told inside `together`, so that one's withdrawal serves none of the rest."""
        self.scheduler = scheduler
        self._together = together
        self._mirrors = mirrors
        self._owners: dict[int, OwnedTokens] = {}

    def __len__(self) -> int:
        return sum(len(owner.scopes) for owner in self._owners.values()) + len(self._mirrors or ())

    def add_owner(self, key: int) -> OwnedTokens:
        if key in self._owners:
            raise InvalidArgumentError("another connection has this key; choose it at random")
        owner = self._owners[key] = OwnedTokens(self)
        return owner

    def remove_owner(self, key: int) -> None:
        scopes = self._owners.pop(key).scopes
        for scope in scopes.values():
            self.cancel(scope, CancelledError(_ENDED))
        scopes.clear()  # They count against max_tokens, so they must not wait for the collector.

    def cancel(self, scope: Scope, error: Error) -> None:
        self.tell(scope.cancel(error), error)

    def cancel_after(self, reference: "weakref.ref[Scope]", timeout: float) -> None:
        def expire() -> None:
            if (scope := reference()) is not None:
                self.cancel(scope, DeadlineExceededError(f"the token's {timeout:.3g} s ran out"))

        # Weakly, so that a token with a distant deadline goes as soon as nothing uses it.
        weakref.finalize(reference(), self.scheduler.later(timeout, expire).cancel)

    def cancel_everywhere(self, scope: Scope, error: Error, budget: Budget) -> None:
        try:
            if isinstance(scope, Mirror) and self._mirrors is not None:
                self._mirrors.cancel_at_home(scope, budget)
        finally:
            self.cancel(scope, error)

    def tell(self, watchers: list[Watcher], error: Error) -> None:
        with self._together():
            for watcher in watchers:
                watcher(error)

    def resolve(self, token: tuple[Any, ...] | None) -> Scope | None:
        """Return the token's scope. One that no longer exists counts as cancelled."""
        if token is None:
            return None
        if tuple(map(type, token)) not in _NAMES:
            raise InvalidArgumentError(
                f"a token is [key, id], or [key, id, worker], not {token!r:.80}"
            )
        owner, mirrors = self._owners.get(token[0]), self._mirrors
        if owner is None and mirrors is not None and token[2:] not in ((), (mirrors.own_name,)):
            return mirrors.of(token, self.cancel)
        scope = None if owner is None else owner.find(token[1])
        if scope is None:
            scope = Scope()
            scope.cancel(CancelledError(_ENDED))
        return scope
