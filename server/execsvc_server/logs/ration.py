"""Keeps warnings that peers can cause from filling the disk."""

import logging
import time

_WARNINGS_PER_WINDOW = 10
_WINDOW_SECONDS = 10.0


class Ration:
    def __init__(self) -> None:
        self._window_ends = 0.0
        self._warned = self._held_back = 0

    def take(self) -> tuple[int, str]:
        """Return the level to log at, and a remark on those that got no warning."""
        if (now := time.monotonic()) >= self._window_ends:
            self._window_ends, self._warned = now + _WINDOW_SECONDS, 0
        self._warned += 1
        if self._warned > _WARNINGS_PER_WINDOW:
            self._held_back += 1
            return logging.DEBUG, ""
        held_back, self._held_back = self._held_back, 0
        more = f" (and {held_back} more since the last warning)"
        return logging.WARNING, more if held_back else ""
