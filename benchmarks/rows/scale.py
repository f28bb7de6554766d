"""The rows that compare execsvc with itself: large against small, and beside a greedy client."""

from benchmarks.harness.records import Goal, Row, Trial
from benchmarks.rows.serving import PREPARATIONS

MOST_GROWTH = Goal("≤", 1.5)


def growth(
    subject: str, size: int, title: str, phases: dict[str, str], unit: str = "µs"
) -> list[Row]:
    """A row for each phase. The peer is the same trial at a tenth of the size."""
    full = Trial("full size", "scale.growth:measure", (subject, size), timeout=300)
    tenth = Trial("at a tenth", "scale.growth:measure", (subject, size // 10))
    return [
        Row(f"scale-{subject}", f"{title}: {work}", unit, full, (tenth,), MOST_GROWTH, phase)
        for phase, work in phases.items()
    ]


def life(set_up: str, use: str, tear_down: str) -> dict[str, str]:
    return {"set-up": set_up, "use": use, "tear-down": tear_down}


def ping(flood: str, beside: str, after: Trial | None = None) -> Row:
    trial = Trial("execsvc", "scale.neighbour:measure", (flood,), after=after)
    return Row(f"scale-ping-{flood}", f"A ping's p99, {beside}", "ms", trial, goal=Goal("<", 10))


SCALE_ROWS = (
    *growth(
        "connections",
        1_000,
        "1,000 connections",
        life("connect", "an item in and out", "close") | {"idle": "an idle second"},
    ),
    *growth("queues", 10_000, "10,000 queues", life("create", "an item in and out", "delete")),
    *growth("streams", 1_000, "1,000 streams", life("open", "a node", "end")),
    *growth("nodes", 100_000, "100,000 waiting nodes", life("submit", "run", "cancel")),
    *growth("items", 1_000_000, "A million queued items", life("put", "get and put", "delete")),
    *growth(
        "tensor", 4_096, "A 4 GiB tensor", life("enqueue", "sum and fetch", "free"), "µs a MiB"
    ),
    ping("nothing", "on an idle daemon"),
    ping("puts", "beside a flood of 1 KiB puts"),
    ping("nodes", "beside a flood of tiny nodes"),
    ping("pings", "beside a flood of pings"),
    ping("inferences", "beside HTTP inference on 64 connections", PREPARATIONS["mlp"]),
    ping("tensors", "beside 64 MiB tensors going both ways over TCP"),
    Row(
        "scale-tracing",
        "10,000 dependent small ops, with tracing off",
        "ops/s",
        Trial("execsvc", "scale.tracing:measure", (False,)),
        (Trial("while `execsvc trace` records", "scale.tracing:measure", (True,)),),
    ),
)
