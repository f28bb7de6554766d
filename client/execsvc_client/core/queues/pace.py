"""How far ahead a session should run by default."""

import time
from typing import NamedTuple, Self

from execsvc.queues.settings import QueueSettings

_AHEAD_SECONDS = 0.004
_WINDOW_SECONDS = 0.05
_GROWTH = 4
_LEAST_ITEMS = 8
# More would only spread large items over more memory than the CPU's cache holds.
_USUAL_ITEMS = 1024
# Tiny items are so quick that the usual window runs out while a peer waits for a core.
_WIDEST_ITEMS = 4096

WIDENED_BYTES = 4 * 2**20
AUTO_WINDOW_BYTES = 64 * 2**20
WINDOWS_IN_MEMORY = 8


class Width(NamedTuple):
    """The items in a default window."""

    usual: int
    widest: int

    @classmethod
    def of(cls, settings: QueueSettings, memory: int) -> Self:
        usual = min(max(settings.capacity, _LEAST_ITEMS), _USUAL_ITEMS)
        is_roomy = usual == _USUAL_ITEMS and memory >= WINDOWS_IN_MEMORY * AUTO_WINDOW_BYTES
        # A crash redelivers up to half of a window, and an urgent or fresh item waits behind one.
        is_plain = not (settings.durable or settings.is_ranked) and settings.on_full == "block"
        return cls(usual, _WIDEST_ITEMS if is_roomy and is_plain else usual)

    def most_items(self, item_bytes: int) -> int:
        return min(max(WIDENED_BYTES // max(item_bytes, 1), self.usual), self.widest)


class WriterPace:
    """The usual window, or as many as the queue accepts in a twentieth of a second."""

    def __init__(self, width: Width) -> None:
        self._width = width
        self._items = self._wanted = width.usual
        self._count = 0
        self._since = time.monotonic()

    def window(self, confirmed: int, in_use: int) -> int:
        """`in_use` is how much of the window was taken before this confirmation."""
        now = time.monotonic()
        if (seconds := now - self._since) >= _WINDOW_SECONDS:
            affordable = int(_WINDOW_SECONDS * (confirmed - self._count) / seconds)
            self._wanted = min(max(affordable, self._width.usual), self._width.widest)
            self._since, self._count = now, confirmed
        # Only slack goes, so that each item accepted still makes room for one `put`.
        self._items = max(self._wanted, min(self._items, in_use))
        return self._items


class ReaderPace:
    """As many items as the caller gets through in a few milliseconds, not counting its waits."""

    def __init__(self, width: Width) -> None:
        self._width = width
        self.waited = 0.0
        self._ahead = 0
        self._count = 0
        self._since: float | None = None

    def items_ahead(self, count: int, item_bytes: int) -> int:
        now = time.monotonic()
        if self._since is not None:
            busy = max(now - self._since - self.waited, 1e-9)
            affordable = int(_AHEAD_SECONDS * (count - self._count) / busy)
            most = self._width.most_items(item_bytes)
            # Step by step, so that one quick item does not make a slow reader hoard.
            self._ahead = min(affordable, _GROWTH * self._ahead + 1, most)
        self._since, self._count, self.waited = now, count, 0.0
        return self._ahead
