"""Reads the JSON of a safetensors header a member at a time.

`json.loads` would keep the interpreter's lock, and so the event loop, for all of a long header,
and would build whatever the header nests before anything could be refused.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from execsvc_server.checkpoints.reading import Damaged

_MAX_VALUE_CHARACTERS = 4096
_SPACE = re.compile(r"[ \t\n\r]*")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) != len(pairs):
        raise Damaged("an entry of its header has a field twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


class JsonHeader:
    def __init__(self, data: bytes) -> None:
        try:
            self._text = data.decode()
        except UnicodeDecodeError as error:
            raise Damaged(f"byte {error.start} of its header is not UTF-8") from None
        self._at = 0

    def names(self) -> Iterator[str]:
        """Walk an object. The caller reads the value of each name before it asks for the next."""
        self._expect("{")
        seen: set[str] = set()
        while not self.skip("}"):
            if seen:
                self._expect(",")
            if (name := self.string()) in seen:
                raise Damaged(f"its header has the name {name!r:.80} twice")
            seen.add(name)
            self._expect(":")
            yield name

    def string(self) -> str:
        if not self._is_at('"'):
            raise self._lacks("a string")
        try:
            text, self._at = _DECODER.raw_decode(self._text, self._at)
            text.encode()  # An escape can spell half of a surrogate pair.
        except ValueError:
            raise self._lacks("a valid string") from None
        return str(text)

    def small_value(self) -> Any:
        self._skip_space()
        try:
            value, length = _DECODER.raw_decode(
                self._text[self._at : self._at + _MAX_VALUE_CHARACTERS]
            )
        except (ValueError, RecursionError):
            raise self._lacks(f"JSON of at most {_MAX_VALUE_CHARACTERS} characters") from None
        self._at += length
        return value

    def skip(self, word: str) -> bool:
        if found := self._is_at(word):
            self._at += len(word)
        return found

    def finish(self) -> None:
        self._skip_space()
        if self._at != len(self._text):
            raise self._lacks("its end")

    def _expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise self._lacks(repr(mark))

    def _is_at(self, word: str) -> bool:
        self._skip_space()
        return self._text.startswith(word, self._at)

    def _skip_space(self) -> None:
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()

    def _lacks(self, what: str) -> Damaged:
        return Damaged(f"its header should have {what} at character {self._at}")
