"""The parts of the view: each turns the first rows of one list into lines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from execsvc_server.cli.top.canvas import Canvas, Line, Span
from execsvc_server.cli.top.figures import age, count, rate, share
from execsvc_server.cli.top.history import History
from execsvc_server.cli.top.tables import Column, table, text
from execsvc_server.inspection.findings import Finding, Holder, Report
from execsvc_server.inspection.shapes import ModelRow, QueueRow
from execsvc_server.text import counted, format_size

_LEVEL_STYLES = {
    "deadlock": "bad",
    "refusing": "bad",
    "blocked": "bad",
    "waiting": "warn",
    "idle": "faint",
}
_INDENT = 9
_WAITS_IN_BRIEF = 3


@dataclass(frozen=True)
class Scene:
    report: Report
    history: History
    canvas: Canvas
    most: int | None = None
    """Rows of each list. None is all."""

    def chart(self, kind: str, name: str, figure: str) -> Span:
        series = self.history.of(kind, name, figure)
        width = min(max(self.canvas.width // 8, 8), 24)
        # Without styles the view is printed once, and has no past to chart.
        line = self.canvas.sparkline(series, width) if self.canvas.styles else ""
        return Span(line, "chart")

    def rate(self, kind: str, name: str, figure: str) -> str:
        return rate(self.history.of(kind, name, figure))


def _findings(scene: Scene) -> list[Line]:
    return [
        wrapped
        for finding in scene.report["findings"][: scene.most]
        for place, line in enumerate(_finding(finding, _WAITS_IN_BRIEF if scene.most else None))
        for wrapped in scene.canvas.wrap(line, _INDENT + 2 * (place > 0))
    ]


def _finding(finding: Finding, most: int | None) -> Iterator[Line]:
    level, margin = finding["level"], Span(" " * _INDENT)
    yield [
        Span(level.upper().ljust(_INDENT), _LEVEL_STYLES[level]),
        Span(f"{finding['kind']} {finding['name']}".rstrip(), "strong"),
        Span(f": {finding['reason']}"),
    ]
    for wait in finding["waits"][:most]:
        times = f" ({wait['count']:,} calls)" if wait["count"] > 1 else ""
        how_long = Span(age(wait["seconds"]), _LEVEL_STYLES[level])
        yield [margin, Span(f"{wait['who']} waits "), how_long, Span(f": {wait['what']}{times}")]
    if most and (rest := finding["waits"][most:]):
        yield [margin, Span(f"and {len(rest):,} more", "faint")]
    for holder in finding["holders"]:
        yield [margin, Span(_holds(holder), "chart")]
    if finding["more_holders"]:
        yield [margin, Span(f"and {counted(finding['more_holders'], 'more holder')}", "faint")]


def _holds(holder: Holder) -> str:
    items = counted(holder["items"], f"{holder['how']} item")
    onward = f", and itself waits: {holder['waits_for']}" if holder["waits_for"] else ""
    return f"{holder['who']} has held {items} for {age(holder['seconds'])}{onward}"


def _holdings(scene: Scene) -> list[Line]:
    columns = [text("HOLDER"), text("QUEUE"), Column("ITEMS"), Column("FOR"), text("HOW", 1)]
    rows = [
        (each["who"], each["queue"], count(each["items"]), age(each["seconds"]), each["how"])
        for each in scene.report["holdings"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _queues(scene: Scene) -> list[Line]:
    columns = [
        *(text("QUEUE"), Column("ITEMS"), Column("DEPTH", spare=2)),
        *(Column("IN/S"), Column("OUT/S"), Column("OUTFLOW", spare=5)),
        *(Column("BYTES", spare=4), Column("LEASED", spare=3), text("STATE", 1)),
    ]
    rows = [
        (
            queue["name"],
            share(queue["size"], queue["capacity"]),
            scene.chart("queue", queue["name"], "size"),
            scene.rate("queue", queue["name"], "enqueued"),
            scene.rate("queue", queue["name"], "dequeued"),
            scene.chart("queue", queue["name"], "dequeued"),
            format_size(queue["bytes"]),
            count(queue["leased"]),
            _queue_state(queue),
        )
        for queue in scene.report["queues"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _queue_state(queue: QueueRow) -> Span:
    counts = {
        "to enqueue": queue["waiting_enqueues"],
        "to dequeue": queue["waiting_dequeues"],
        "delayed": queue["delayed"],
        "lost": queue["lost"],
    }
    parts = [f"{number:,} {label}" for label, number in counts.items() if number]
    parts += ["closed"] * queue["closed"] + ["durable"] * queue["durable"]
    return Span(", ".join(parts), "warn" if queue["waiting_enqueues"] else "")


def _streams(scene: Scene) -> list[Line]:
    columns = [
        *(text("OWNER"), Column("ID", spare=1), Column("NODES"), Column("DONE/S", spare=2)),
        *(Column("FOR"), text("FIRST NODE")),
    ]
    rows = [
        (
            stream["who"],
            str(stream["id"]),
            count(stream["unfinished"]),
            scene.rate("stream", f"{stream['client']}/{stream['id']}", "finished"),
            "" if stream["seconds"] is None else age(stream["seconds"]),
            _state(stream["head"] or "idle", stream["reason"], stream["error"]),
        )
        for stream in scene.report["streams"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _models(scene: Scene) -> list[Line]:
    columns = [
        *(text("MODEL"), Column("REQ/S"), Column("REQUESTS", spare=4), Column("RUNNING", spare=2)),
        *(Column("WAITING"), Column("BATCH", spare=5), Column("RUN", spare=3)),
        *(Column("FAILED", spare=1), text("STATE")),
    ]
    rows = [
        (
            model["name"],
            scene.rate("model", model["name"], "requests"),
            scene.chart("model", model["name"], "requests"),
            count(model["running"] + model["generating"]),
            count(model["waiting"]),
            *_batch_means(model),
            count(model["failures"]),
            _state(model["state"], None, model["error"]),
        )
        for model in scene.report["models"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _batch_means(model: ModelRow) -> tuple[str, str]:
    if not (batches := model["batches"]):
        return "-", "-"
    return f"{model['rows'] / batches:.1f}", age(model["run_seconds"] / batches)


def _pipes(scene: Scene) -> list[Line]:
    columns = [
        *(text("PIPE"), text("ROUTE", 1), Column("OUT/S"), Column("OUTFLOW", spare=4)),
        *(Column("IN FLIGHT", spare=2), Column("FAILED", spare=3), text("STATE")),
    ]
    rows = [
        (
            pipe["name"],
            " > ".join(filter(None, (pipe["source"], pipe["through"], pipe["sink"]))),
            scene.rate("pipe", pipe["name"], "forwarded"),
            scene.chart("pipe", pipe["name"], "forwarded"),
            count(pipe["in_flight"]),
            count(pipe["failed"]),
            _state(pipe["state"], pipe["reason"], pipe["error"]),
        )
        for pipe in scene.report["pipes"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _state(state: str, reason: str | None, error: str | None) -> Span:
    detail = error or reason
    return Span(f"{state}: {detail}" if detail else state, "bad" if error else "")


def _clients(scene: Scene) -> list[Line]:
    columns = [
        *(text("CLIENT"), Column("MEMORY"), Column("SHARED"), Column("HOLDS", spare=1)),
        *(Column("WAITS", spare=2), Column("HANDLES", spare=4), Column("UNSENT", spare=5)),
        *(text("FRONT", 6), Column("AGE", spare=3)),
    ]
    rows = [
        (
            client["who"] + ", gone" * client["gone"],
            format_size(client["memory"]),
            format_size(client["shared_memory"]),
            *map(count, (client["leases"], client["waits"], client["handles"])),
            format_size(client["unsent_bytes"]),
            client["front"],
            age(client["seconds"]),
        )
        for client in scene.report["clients"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _cells(scene: Scene) -> list[Line]:
    rows = [
        (cell["name"], count(cell["version"]), format_size(cell["bytes"]))
        for cell in scene.report["cells"][: scene.most]
    ]
    return table(scene.canvas, [text("CELL"), Column("VERSION"), Column("BYTES")], rows)


def _workers(scene: Scene) -> list[Line]:
    columns = [text("WORKER"), text("STATE"), text("ADDRESS"), text("INCARNATION", 1)]
    rows = [
        (
            worker["name"] + ", the leader" * worker["leads"] + ", here" * worker["here"],
            Span(worker["state"], "" if worker["state"] == "alive" else "bad"),
            worker["address"],
            worker["incarnation"],
        )
        for worker in scene.report["workers"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _unclaimed(scene: Scene) -> list[Line]:
    columns = [text("SENDER"), text("KEY"), Column("STEP"), Column("TENSORS"), Column("BYTES")]
    rows = [
        (
            each["sender"],
            each["key"],
            "-" if each["step"] is None else str(each["step"]),
            count(each["tensors"]),
            format_size(each["bytes"]),
        )
        for each in scene.report["unclaimed"][: scene.most]
    ]
    return table(scene.canvas, columns, rows)


def _limits(scene: Scene) -> list[Line]:
    rows = []
    for limit in scene.report["limits"][: scene.most]:
        show = format_size if limit["setting"].endswith(("memory", "bytes")) else count
        style = "bad" if 0 < 0.9 * limit["limit"] <= limit["used"] else ""
        rows.append((limit["setting"], Span(show(limit["used"]), style), show(limit["limit"])))
    return table(scene.canvas, [text("SETTING"), Column("USED"), Column("LIMIT")], rows)


class Section(NamedTuple):
    title: str
    rows: Literal[
        "findings",
        "holdings",
        "queues",
        "streams",
        "models",
        "pipes",
        "clients",
        "cells",
        "limits",
        "workers",
        "unclaimed",
    ]
    draw: Callable[[Scene], list[Line]]
    if_empty: str


WAITS = Section("Why is it stuck?", "findings", _findings, "Nothing waits.")
HOLDINGS = Section("Leases", "holdings", _holdings, "Nobody holds an item.")
QUEUES = Section("Queues", "queues", _queues, "No queues.")
STREAMS = Section("Streams", "streams", _streams, "No streams.")
MODELS = Section("Models", "models", _models, "No models.")
PIPES = Section("Pipes", "pipes", _pipes, "No pipes.")
CLIENTS = Section("Clients", "clients", _clients, "No clients.")
CELLS = Section("Cells", "cells", _cells, "No cells.")
LIMITS = Section("Limits", "limits", _limits, "No limits.")
WORKERS = Section("Workers", "workers", _workers, "This daemon has no --name, so no cluster.")
UNCLAIMED = Section("Sent here, and not received", "unclaimed", _unclaimed, "Nothing.")
