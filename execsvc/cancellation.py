"""The one cancellation mechanism: a tree of scopes, as a plain state machine."""

import weakref
from collections.abc import Callable

from execsvc.errors import Error

Watcher = Callable[[Error], None]


class Scope:
    """What a token names. It is cancelled once, together with everything below it."""

    __slots__ = ("__weakref__", "_children", "_parent", "_watchers", "error")

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.error: Error | None = None
        self._parent: Scope | None = None
        # Weak, so that a long-lived parent does not collect a child for every request.
        self._children: set[weakref.ref[Scope]] = set()
        self._watchers: dict[Watcher, None] = {}
        if parent is not None:
            self.attach(parent)

    def attach(self, parent: "Scope") -> list[Watcher]:
        """Hang this scope below `parent`. Returns who must be told, if that cancels it."""
        self._parent = parent
        parent._children.add(weakref.ref(self, parent._children.discard))
        return [] if parent.error is None else self.cancel(parent.error)

    def watch(self, watcher: Watcher) -> None:
        """Register for the cancellation. Check `error` afterwards: it may have come already."""
        self._watchers[watcher] = None

    def unwatch(self, watcher: Watcher) -> None:
        self._watchers.pop(watcher, None)

    def cancel(self, error: Error) -> list[Watcher]:
        """Returns who must be told, the latest first."""
        told: list[Watcher] = []
        scopes = [self]
        while scopes:
            scope = scopes.pop()
            if scope.error is None:
                scope.error = error
                watchers, scope._watchers = scope._watchers, {}
                told += watchers
                # Copied in one step, since another thread may be adding a child.
                scopes += filter(None, [child() for child in scope._children.copy()])
        return told[::-1]
