"""Styled lines of text, measured in the columns that a terminal gives them."""

import codecs
import locale
import math
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wcwidth import wcwidth

from execsvc_server.text import printable

_COLOURS = {"bad": "1;31", "warn": "33", "good": "32", "chart": "36"}
_WEIGHTS = {"bad": "1", "strong": "1", "faint": "2", "chosen": "7"}


class Span(NamedTuple):
    text: str
    style: str = ""


Line = list[Span]


@dataclass(frozen=True)
class Canvas:
    width: int
    unicode: bool
    styles: dict[str, str]

    @classmethod
    def for_output(cls, width: int, *, styled: bool) -> "Canvas":
        # Python writes UTF-8 even in the C locale, whose terminal may not read it.
        encodings = (locale.getencoding(), sys.stdout.encoding)
        unicode = all(codecs.lookup(encoding).name == "utf-8" for encoding in encodings)
        styles = _WEIGHTS if os.environ.get("NO_COLOR") else _WEIGHTS | _COLOURS
        return cls(width, unicode, styles if styled else {})

    def safe(self, text: str) -> str:
        text = printable(text)
        return text if self.unicode else text.encode("ascii", "backslashreplace").decode()

    def measure(self, text: str) -> int:
        return _width_of(self.safe(text))

    def fit(self, text: str, width: int) -> str:
        """Cut `text` to `width` columns at most, and show that it was cut."""
        text = self.safe(text)
        if _width_of(text) <= width:
            return text
        return _start_of(text, width - 1) + ("…" if self.unicode else "~") * (width > 0)

    def wrap(self, line: Line, indent: int) -> Iterator[Line]:
        """Break between words. Later lines begin at `indent`."""
        current: Line = []
        used = 0
        for text, style in line:
            for number, word in enumerate(text.split(" ")):
                word = " " * (number > 0) + word
                if word and used > indent and used + self.measure(word) > self.width:
                    yield current
                    current, used, word = [Span(" " * indent)], indent, word.lstrip(" ")
                if number and current[-1].style == style:
                    current[-1] = Span(current[-1].text + word, style)
                else:
                    current.append(Span(word, style))
                used += self.measure(word)
        yield current

    def sparkline(self, values: Sequence[float], width: int) -> str:
        """The newest at the right. Only zero gets the lowest mark."""
        marks = "▁▂▃▄▅▆▇█" if self.unicode else "_.-=+*#"
        values = values[-width:]
        top = max(values, default=0) or 1
        steps = (math.ceil(value / top * (len(marks) - 1)) for value in values)
        return "".join(marks[step] for step in steps).rjust(width)

    def bar(self, used: float, limit: float, width: int) -> Line:
        share = min(used / limit, 1) if limit else 0
        filled = math.ceil(share * width)
        full, empty = "█░" if self.unicode else "#."
        style = "bad" if share >= 0.9 else "warn" if share >= 0.7 else "good"
        return [Span(full * filled, style), Span(empty * (width - filled), "faint")]

    def render(self, line: Line) -> str:
        """All text leaves through here, so none can carry an escape sequence or overflow."""
        pieces = []
        room = self.width
        for text, style in line:
            if self.measure(text) > room:
                text = text.rstrip(" ")  # Padding is no loss.
            text = self.fit(text, room)
            room -= _width_of(text)
            code = self.styles.get(style)
            pieces.append(f"\x1b[{code}m{text}\x1b[0m" if code and text else text)
        return "".join(pieces).rstrip(" ")


def _width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(max(wcwidth(char), 0) for char in text)


def _start_of(text: str, width: int) -> str:
    for length, char in enumerate(text):
        width -= _width_of(char)
        if width < 0:
            return text[:length]
    return text
