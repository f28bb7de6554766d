"""Tables that fit the width there is, by cutting text and leaving columns out."""

from collections.abc import Sequence
from typing import NamedTuple

from execsvc_server.cli.top.canvas import Canvas, Line, Span

_GAP = 2
_LEAST_TEXT = 18


class Column(NamedTuple):
    title: str
    figure: bool = True
    """A figure is set to the right, and never cut."""
    spare: int = 0
    """Of the columns that can be spared, the highest goes first."""


def text(title: str, spare: int = 0) -> Column:
    return Column(title, False, spare)


def table(
    canvas: Canvas, columns: Sequence[Column], rows: Sequence[Sequence[str | Span]]
) -> list[Line]:
    heading = [Span(column.title, "faint") for column in columns]
    spans = [[Span(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    needs = {
        place: max(canvas.measure(row[place].text) for row in (heading, *spans))
        for place in range(len(columns))
        if any(row[place].text for row in spans)
    }
    widths = _share_out(canvas.width, columns, needs)
    return [
        [_padded(canvas, row[place], columns[place], width) for place, width in widths.items()]
        for row in (heading, *spans)
    ]


def _share_out(room: int, columns: Sequence[Column], needs: dict[int, int]) -> dict[int, int]:
    widths = {
        place: need if columns[place].figure else min(need, _LEAST_TEXT)
        for place, need in needs.items()
    }

    def free() -> int:
        return room - sum(widths.values()) - _GAP * (len(widths) - 1)

    for place in sorted(needs, key=lambda place: -columns[place].spare):
        if free() < 0 and columns[place].spare:
            del widths[place]
    # Those that lack least go first, and leave the rest of their share to the others.
    cut = sorted((place for place in widths if widths[place] < needs[place]), key=needs.__getitem__)
    for done, place in enumerate(cut):
        widths[place] = min(needs[place], widths[place] + max(free(), 0) // (len(cut) - done))
    return widths


def _padded(canvas: Canvas, cell: Span, column: Column, width: int) -> Span:
    shown = canvas.fit(cell.text, width)
    padding = " " * (width - canvas.measure(shown))
    return Span((padding + shown if column.figure else shown + padding) + " " * _GAP, cell.style)
