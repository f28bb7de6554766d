"""Reads a message in Triton's JSON form, and keeps track of the fields that nobody asked for."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from execsvc.checks import check_count, nearest_word
from execsvc.errors import InvalidArgumentError
from execsvc.wire.limits import MAX_COUNT

Path = tuple[str, ...]

_DEFAULT_ENUMS = ("FORMAT_NONE", "PRIORITY_DEFAULT")


class BadField(Exception):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{'.'.join(path) or 'the configuration'} {cause}")
        self.path = path


class Fields:
    """Each field can be taken once. Null counts as absent, and camelCase as snake_case."""

    def __init__(self, message: object, path: Path = ()) -> None:
        if not isinstance(message, Mapping):
            raise BadField(path, f"must be an object, not {message!r:.80}")
        self.path = path
        self._left = {_snake(str(key)): each for key, each in message.items() if each is not None}
        self._asked: list[str] = []

    def has(self, key: str) -> bool:
        return key in self._left

    def take(self, key: str) -> Any:
        self._asked.append(key)
        return self._left.pop(key, None)

    def is_set(self, key: str) -> bool:
        """Take it, and say whether it differs from its default."""
        return _differs_from_default(self.take(key))

    def text(self, key: str) -> str:
        value = self.take(key)
        if not isinstance(value, str | None):
            raise self.bad(key, f"must be a string, not {value!r:.80}")
        return value or ""

    def count(self, key: str, most: int = MAX_COUNT) -> int:
        return self.integer(key, self.take(key) or 0, 0, most)

    def integers(self, key: str, least: int) -> list[int]:
        return [self.integer(key, each, least) for each in self._repeated(key)]

    def integer(self, key: str, value: object, least: int, most: int = MAX_COUNT) -> int:
        # Protobuf's JSON has 64-bit integers as strings.
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}", value):
            value = int(value)
        try:
            return check_count("", value, least, most)
        except InvalidArgumentError as error:
            raise self.bad(key, f"{error!s:.160}".strip()) from None

    def message(self, key: str) -> "Fields":
        value = self.take(key)
        return Fields({} if value is None else value, (*self.path, key))

    def messages(self, key: str) -> list["Fields"]:
        return [Fields(each, (*self.path, key)) for each in self._repeated(key)]

    def mapped(self, key: str) -> Iterator[tuple[str, "Fields"]]:
        entries = self.take(key) or {}
        if not isinstance(entries, Mapping):
            raise self.bad(key, f"must be an object, not {entries!r:.80}")
        for name, each in entries.items():
            yield name, Fields(each, (*self.path, key, name))

    def bad(self, key: str, cause: str) -> BadField:
        return BadField((*self.path, key), cause)

    def finish(self) -> None:
        for key in self._left:
            nearest = nearest_word(key, self._asked)
            advice = f"; did you mean {nearest}?" if nearest else ""
            raise self.bad(key[:80], f"is not a field of Triton's model configuration{advice}")

    def _repeated(self, key: str) -> list[Any]:
        values = self.take(key)
        if not isinstance(values, list | tuple | None):
            raise self.bad(key, f"must be a list, not {values!r:.80}")
        return list(values or ())


def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", lambda capital: "_" + capital[0].lower(), key)


def _differs_from_default(value: object) -> bool:
    ahead = [value]  # A client's JSON may nest deeper than a function can recurse.
    while ahead:
        if isinstance(each := ahead.pop(), Mapping):
            ahead += each.values()
        elif each and each not in _DEFAULT_ENUMS:
            return True
    return False
