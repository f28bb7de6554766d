"""Request ids, and the log of requests that failed."""

import logging
import re
import secrets
import time

from execsvc.errors import Error
from execsvc_server.inference_protocol.bearer import WrongTokenError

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
    """Warns of the daemon's failures and of wrong secrets, but not so often as to fill the disk."""

    def __init__(self) -> None:
        # Apart, so that someone who guesses cannot keep the daemon's failures out of the log.
        self._ours, self._wrong_tokens = _Ration(), _Ration()

    def add(self, what: str, error: Error, is_ours: bool, id: str, client: str) -> None:
        level, more = logging.DEBUG, ""
        if isinstance(error, WrongTokenError):
            level, more = self._wrong_tokens.take()
        elif is_ours:
            level, more = self._ours.take()
        fields = {"request": id, "client": client}
        logger.log(level, "%s: %.1000r%s", what, str(error), more, extra=fields)


class _Ration:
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
        more = f" (and {held_back} more failures since the last warning)"
        return logging.WARNING, more if held_back else ""
