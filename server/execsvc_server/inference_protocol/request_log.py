"""Request ids, and the log of requests that failed."""

import logging
import random
import re

from execsvc.errors import Error
from execsvc_server.inference_protocol.bearer import WrongTokenError
from execsvc_server.logs.ration import Ration

logger = logging.getLogger("execsvc")

_MAX_ID_CHARACTERS = 128
_UNSAFE = re.compile(r"[^A-Za-z0-9._:=+/@-]")
# An id is no secret, so it is not worth a system call.
_RANDOM = random.Random()


def clean_id(given: str) -> str:
    """Return what is safe in a header, a log and a terminal."""
    return _UNSAFE.sub("_", given[:_MAX_ID_CHARACTERS])


def new_id() -> str:
    return f"{_RANDOM.getrandbits(64):016x}"


class FailureLog:
    """Warns of the daemon's failures and of wrong secrets, but not so often as to fill the disk."""

    def __init__(self) -> None:
        # Apart, so that someone who guesses cannot keep the daemon's failures out of the log.
        self._ours, self._wrong_tokens = Ration(), Ration()

    def add(self, what: str, error: Error, is_ours: bool, id: str, client: str) -> None:
        level, more = logging.DEBUG, ""
        if isinstance(error, WrongTokenError):
            level, more = self._wrong_tokens.take()
        elif is_ours:
            level, more = self._ours.take()
        if logger.isEnabledFor(level):
            fields = {"request": id, "client": client}
            logger.log(level, "%s: %.1000r%s", what, str(error), more, extra=fields)
