"""An SVG of how far each row is beyond its goal, or short of it."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from benchmarks.harness.comparison import Comparison

WIDTH, LINE, TOP = 1000, 17, 66
LEFT, RIGHT = 640, 975  # the ends of the axis
TICKS = {"1/8": 1 / 8, "1/4": 1 / 4, "1/2": 1 / 2, "goal": 1, "2": 2, "4": 4, "8": 8}
LEAST, MOST = min(TICKS.values()), max(TICKS.values())
COLOURS = {"met": "#3b7fc4", "missed": "#e0762b", "incomplete": "#a6adb5"}
INK, GRID = "#1f2328", "#dde1e6"
TITLE = "Each row against its goal: further right is better"


def draw(sections: Mapping[str, Sequence[Comparison]]) -> str:
    rows: list[str] = []
    y = TOP
    for title, comparisons in sections.items():
        if judged := [each for each in comparisons if each.margins]:
            y += LINE + 6
            rows.append(_text(LEFT - 10, y, title, 'text-anchor="end" font-weight="bold"'))
            for comparison in judged:
                y += LINE
                rows += _bar(comparison, y)
    bottom = y + LINE
    height = bottom + 2 * LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">',
        f"<title>{TITLE}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(20, 24, TITLE, 'font-size="16" font-weight="bold"'),
        _text(20, 44, "A bar is the median, and a line the range. Both stop at the axis's ends."),
        *_legend(),
        *_axis(bottom),
        *rows,
        "</svg>\n",
    ]
    return "\n".join(parts)


def _legend() -> list[str]:
    parts = []
    for index, (verdict, colour) in enumerate(COLOURS.items()):
        x = LEFT + 90 * index
        parts.append(f'<rect x="{x}" y="19" width="18" height="10" fill="{colour}"/>')
        parts.append(_text(x + 24, 24, verdict))
    return parts


def _axis(bottom: int) -> list[str]:
    parts = []
    for label, margin in TICKS.items():
        x = _x(margin)
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{INK if margin == 1 else GRID}"/>')
        parts += [_text(x, y, label, 'text-anchor="middle"') for y in (TOP - 10, bottom + 12)]
    return parts


def _bar(comparison: Comparison, y: int) -> list[str]:
    middle, *ends = map(_x, comparison.margins)
    colour = COLOURS[comparison.verdict]
    parts = [
        _text(LEFT - 10, y, comparison.title.replace("`", ""), 'text-anchor="end"'),
        f'<path d="M{_x(1)} {y}H{middle}" stroke="{colour}" stroke-width="11"/>',
    ]
    if ends:
        parts.append(f'<path d="M{ends[0]} {y}H{ends[1]}" stroke="{INK}"/>')
    # So that a row on its goal, whose bar has no length, still shows its colour.
    return [*parts, f'<circle cx="{middle}" cy="{y}" r="3.5" fill="{colour}" stroke="white"/>']


def _x(margin: float) -> float:
    share = math.log(min(max(margin, LEAST), MOST) / LEAST, MOST / LEAST)
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _text(x: float, middle: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{middle + 4}" {attributes}>{escape(text, quote=False)}</text>'
