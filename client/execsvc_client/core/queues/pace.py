"""How far ahead a session should run by default."""

import time

_AHEAD_SECONDS = 0.004
_GROWTH = 4
_LEAST_WINDOW_ITEMS = 8
_MOST_WINDOW_ITEMS = 1024

AUTO_WINDOW_BYTES = 64 * 2**20


def auto_window_items(capacity: int) -> int:
    """More would only spread large items over more memory than the CPU's cache holds."""
    return min(max(capacity, _LEAST_WINDOW_ITEMS), _MOST_WINDOW_ITEMS)


class Pace:
    """As many items as the caller gets through in a few milliseconds, not counting its waits."""

    def __init__(self, most_items: int) -> None:
        self._most_items = most_items
        self.waited = 0.0
        self._ahead = 0
        self._count = 0
        self._since: float | None = None

    def items_ahead(self, count: int) -> int:
        now = time.monotonic()
        if self._since is not None:
            busy = max(now - self._since - self.waited, 1e-9)
            affordable = int(_AHEAD_SECONDS * (count - self._count) / busy)
            # Step by step, so that one quick item does not make a slow reader hoard.
            self._ahead = min(affordable, _GROWTH * self._ahead + 1, self._most_items)
        self._since, self._count, self.waited = now, count, 0.0
        return self._ahead
