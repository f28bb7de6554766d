"""Request ids, and the log of requests that failed."""

import logging
import re
import secrets
import time

logger = logging.getLogger("execsvc")

_MAX_ID_CHARACTERS = 128
_UNSAFE = re.compile(r"[^A-Za-z0-9._:=+/@-]")
_WARNINGS_PER_WINDOW = 10
_WINDOW_SECONDS = 10.0


def clean_id(given: str) -> str:
    """Return what is safe in a header, a log and a terminal."""
    return _UNSAFE.sub("_", given[:_MAX_ID_CHARACTERS])


def new_id() -> str:
    return secrets.token_hex(8)


class FailureLog:
    """Warns of the daemon's failures, but not so often that an overload fills the disk."""

    def __init__(self) -> None:
        self._window_ends = 0.0
        self._warned = self._held_back = 0

    def add(self, what: str, why: str, is_ours: bool, id: str, client: str) -> None:
        level, more = logging.DEBUG, ""
        if is_ours and self._may_warn():
            level = logging.WARNING
            if self._held_back:
                more = f" (and {self._held_back} more failures since the last warning)"
            self._held_back = 0
        elif is_ours:
            self._held_back += 1
        logger.log(level, "%s: %.1000r%s", what, why, more, extra={"request": id, "client": client})

    def _may_warn(self) -> bool:
        if (now := time.monotonic()) >= self._window_ends:
            self._window_ends, self._warned = now + _WINDOW_SECONDS, 0
        self._warned += 1
        return self._warned <= _WARNINGS_PER_WINDOW
