"""Checks of plain arguments, which the client and the daemon both apply."""

import math
import operator
from collections.abc import Iterable
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.wire.limits import MAX_COUNT, MAX_NAME_CHARACTERS, MAX_REASON_CHARACTERS

# Past this, system calls overflow, and nobody can tell the wait from an endless one.
_FOR_EVER_SECONDS = 10**9


def check_count(setting: str, value: Any, least: int = 1, most: int = MAX_COUNT) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool) or not least <= count <= most:
        unbounded = most == MAX_COUNT and (count is None or count <= most)
        span = f"of at least {least}" if unbounded else f"from {least} to {most}"
        raise InvalidArgumentError(f"{setting} must be an integer {span}, not {value!r}")
    return count


def check_seconds(setting: str, value: Any) -> float | None:
    """Return a time in seconds, or None for no limit."""
    if value is None:
        return None
    try:
        seconds = math.nan if isinstance(value, str | bytes | bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not seconds >= 0:
        raise InvalidArgumentError(f"{setting} must be None or seconds, 0 or more, not {value!r}")
    return seconds if seconds < _FOR_EVER_SECONDS else None


def check_lifetime(setting: str, value: Any) -> float | None:
    """Like `check_seconds`, for a time that cannot be 0."""
    try:
        seconds = check_seconds(setting, value)
    except InvalidArgumentError:
        seconds = 0
    if seconds == 0:
        raise InvalidArgumentError(f"{setting} must be None or seconds above 0, not {value!r:.80}")
    return seconds


def check_delay(value: Any, setting: str = "delay") -> float:
    seconds = 0.0 if value is None else check_seconds(setting, value)
    if seconds is None:
        raise InvalidArgumentError(f"{setting} must be under {_FOR_EVER_SECONDS} s, not {value!r}")
    return seconds


def check_integers(field: str, values: tuple[Any, ...]) -> tuple[int, ...]:
    if not set(map(type, values)) <= {int}:
        raise InvalidArgumentError(f"{field} must hold only integers")
    return values


def check_reason(error: Any) -> str | None:
    """Return why something failed, as text that any message and file can hold."""
    if error is None:
        return None
    if not isinstance(error, str | BaseException):
        raise InvalidArgumentError(f"error must be a str that says why, not {error!r:.80}")
    return str(error)[:MAX_REASON_CHARACTERS].encode(errors="backslashreplace").decode()


def check_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise InvalidArgumentError(
            f"a {what}'s name must be a str of 1 to {MAX_NAME_CHARACTERS} characters, "
            f"not {name!r:.80}"
        )
    return str(name)


def nearest_word(word: str, among: Iterable[str], likeness: float = 0.6) -> str | None:
    """Return what a misspelt word may have meant, if that is at least so alike (0 to 1)."""
    import difflib  # Every client imports this module, and few get here.

    spellings = {each.lower(): each for each in among}
    matches = difflib.get_close_matches(word[:MAX_NAME_CHARACTERS].lower(), spellings, 1, likeness)
    return spellings[matches[0]] if matches else None
