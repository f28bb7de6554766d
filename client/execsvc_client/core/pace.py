"""How far ahead a reader should fetch."""

import time

_AHEAD_SECONDS = 0.004
_MOST_ITEMS = 512
_GROWTH = 4


class Pace:
    """As many items as the caller gets through in a few milliseconds, not counting its waits."""

    def __init__(self) -> None:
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
            self._ahead = min(affordable, _GROWTH * self._ahead + 1, _MOST_ITEMS)
        self._since, self._count, self.waited = now, count, 0.0
        return self._ahead
