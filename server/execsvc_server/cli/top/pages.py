"""Puts the sections together: a summary above, and one of several pages below."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from execsvc_server.cli.top import sections
from execsvc_server.cli.top.canvas import Line, Span
from execsvc_server.cli.top.figures import count, share
from execsvc_server.cli.top.sections import Scene, Section
from execsvc_server.text import format_duration, format_size

PAGES: dict[str, Sequence[Section]] = {
    "All": (
        *(sections.WAITS, sections.QUEUES, sections.HOLDINGS, sections.MODELS),
        *(sections.PIPES, sections.STREAMS, sections.WORKERS, sections.UNCLAIMED),
        sections.CLIENTS,
    ),
    "Waits": (sections.WAITS, sections.HOLDINGS),
    "Queues": (sections.QUEUES, sections.CELLS),
    "Streams": (sections.STREAMS,),
    "Models": (sections.MODELS, sections.PIPES),
    "Clients": (sections.CLIENTS,),
    "Limits": (sections.LIMITS,),
    "Cluster": (sections.WORKERS, sections.UNCLAIMED),
}
EVERYTHING = (*PAGES["All"], sections.CELLS, sections.LIMITS)

_GAUGE = 10
_ROOM_FOR_TWO_COLUMNS = 78


def heading(scene: Scene, target: str) -> Line:
    report = scene.report
    facts = f"  pid {report['pid']}  up {format_duration(report['uptime'])}  "
    if (name := report["cluster"]["name"]) is not None:
        facts = f"  {name}{facts}"
    stopping = Span("  stopping" * report["stopping"], "bad")
    return [Span(f"execsvc {report['version']}", "strong"), stopping, Span(facts), Span(target)]


def summary(scene: Scene) -> list[Line]:
    report, canvas = scene.report, scene.canvas
    totals = report["totals"]
    uses = [
        [Span(label, "faint"), *canvas.bar(use["used"], use["limit"], _GAUGE), Span(f" {figure}")]
        for label, use in (("memory ", report["memory"]), ("shared ", report["shared_memory"]))
        for figure in [share(use["used"], use["limit"], format_size) if use["limit"] else "off"]
    ]
    uses.append([Span("queued ", "faint"), *_trend(scene, "items", count(totals["items"]))])
    flows = [
        [Span(label, "faint"), *_trend(scene, figure, scene.rate("daemon", "", figure) + "/s")]
        for label, figure in (("in     ", "enqueued"), ("out    ", "dequeued"))
    ]
    flows.append([Span("waits  ", "faint"), Span(count(totals["waits"]))])
    if canvas.width < _ROOM_FOR_TWO_COLUMNS:
        return [*uses, *flows[:2]]
    used = [sum(canvas.measure(span.text) for span in line) for line in uses]
    return [
        [*left, Span(" " * (max(*used, 40) + 3 - width)), *right]
        for left, width, right in zip(uses, used, flows, strict=True)
    ]


def _trend(scene: Scene, figure: str, now: str) -> Line:
    chart = scene.chart("daemon", "", figure)
    return [chart, Span(f" {now}")] if chart.text else [Span(now)]


def body(scene: Scene, chosen: Sequence[Section]) -> list[Line]:
    """The first section is shown even when it is empty."""
    shown = [chosen[0], *(each for each in chosen[1:] if scene.report[each.rows])]
    return [line for section in shown for line in ([], *_section(scene, section))][1:]


def overview(scene: Scene, height: int) -> list[Line]:
    """With as many rows of each section as fit, but never so few that it says nothing."""
    for most in (12, 8, 6, 4, 3):
        lines = body(replace(scene, most=most), PAGES["All"])
        if len(lines) <= height:
            break
    return lines


def _section(scene: Scene, section: Section) -> Iterator[Line]:
    rows = scene.report[section.rows]
    yield [Span(section.title, "strong")]
    yield from section.draw(scene) if rows else [[Span(section.if_empty, "faint")]]
    if scene.most and len(rows) > scene.most:
        key = max(key for key, page in enumerate(PAGES.values(), 1) if section in page)
        yield [Span(f"and {len(rows) - scene.most:,} more: press {key}", "faint")]
    elif left_out := scene.report["left_out"].get(
        "waits" if section is sections.WAITS else section.rows
    ):
        yield [Span(f"and {left_out:,} more, which the daemon does not list", "faint")]
