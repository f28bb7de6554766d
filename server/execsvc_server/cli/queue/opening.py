"""Finds the queue that a command names."""

import execsvc
from execsvc.checks import nearest_word
from execsvc.errors import InvalidArgumentError, NotFoundError
from execsvc_server.cli.talking import PATIENCE


def open_queue(svc: execsvc.Client, name: str, advice: str = "") -> execsvc.Queue:
    """Never creates it, so that a misspelt name is an error."""
    try:
        return svc.queue(checked_text("a queue's name", name), create=False)
    except NotFoundError:
        nearest = nearest_word(name, svc.queues(timeout=PATIENCE))
        hint = f"did you mean {nearest!r}?" if nearest else "see `execsvc queue list`"
        raise NotFoundError(f"there is no queue {name!r}{advice}; {hint}") from None


def checked_text(what: str, text: str) -> str:
    """A command line may hold any bytes, and the daemon takes only text."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} must be UTF-8 text, not {text!r}") from None
    return text
