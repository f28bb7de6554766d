"""Reads configuration files, however an editor saved them."""

import codecs
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError

_MAX_FILE_BYTES = 2**20


def read_config_file(path: str) -> dict[str, Any]:
    return parse_toml(read_text(path), path, example='max_memory = "4GiB" or grace = "30s"')


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _unreadable(path, error.strerror) from None
    if len(data) > _MAX_FILE_BYTES:
        raise _unreadable(path, f"it is larger than {_MAX_FILE_BYTES} bytes")
    return _decode(data, path)


def parse_toml(text: str, path: str, example: str) -> dict[str, Any]:
    import tomllib  # Most daemons have no file, and start-up time counts.

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = _likely_mistake(text, str(error)) or f"a setting looks like {example}"
        raise _unreadable(path, f"it is not valid TOML: {error}; {advice}") from None
    except (RecursionError, ValueError):
        raise _unreadable(path, "a value in it is too long or too deeply nested") from None


def _likely_mistake(text: str, complaint: str) -> str | None:
    """Name what can be hard to see, such as what came along from a web page."""
    if not (place := re.search(r"line (\d+), column (\d+)", complaint)):
        return None
    line = text.split("\n")[int(place[1]) - 1]
    rest = line[int(place[2]) - 1 :]
    if amount := re.fullmatch(r"[\w\s.-]+=\s*([\d.]+ ?[a-zA-Z]{1,3})\s*(#.*)?", line):
        return f'a number with a unit needs quotes: "{amount[1]}"'
    if rest.startswith("```"):
        return "remove the lines of backticks"
    if rest and not rest[0].isascii() and not rest[0].isalnum():
        return f"there is a {unicodedata.name(rest[0], 'special character').lower()} there"
    return None


def line_of(text: str, words: Sequence[str]) -> int | None:
    """Find each word after the one before, outside comments. Returns the line of the last found."""
    text = re.sub(r"""("[^"\n]*"|'[^'\n]*')|#.*""", lambda match: match[1] or "", text)
    line, start = None, 0
    for word in words:
        if match := re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(text, start):
            line, start = text.count("\n", 0, match.start()) + 1, match.end()
    return line


def refusal(path: str, line: int | None, cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{path}{'' if line is None else f', line {line}'}: {cause}")


def _decode(data: bytes, path: str) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _unreadable(path, f"line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unreadable(path: str, reason: str | None) -> InvalidArgumentError:
    return InvalidArgumentError(f"cannot read the configuration file {path}: {reason}")
