"""The rows that compare execsvc with itself: large against small, and busy against idle."""

from benchmarks.harness.records import Goal, Row, Trial
from benchmarks.rows import PREPARATIONS

MOST_GROWTH = Goal("≤", 1.5)
PHASES = ("set-up", "use", "tear-down")


def growth(subject: str, size: int, title: str, *works: str, unit: str = "µs") -> list[Row]:
    """A row for each phase. The peer is the same trial at a tenth of the size."""
    full = Trial("full size", "scale.growth:measure", (subject, size), timeout=300)
    tenth = Trial("at a tenth", "scale.growth:measure", (subject, size // 10))
    return [
        Row(f"scale-{subject}", f"{title}: {work}", unit, full, (tenth,), MOST_GROWTH, phase)
        for phase, work in zip(PHASES, works, strict=True)
    ]


def ping(flood: str, beside: str, after: Trial | None = None) -> Row:
    trial = Trial("execsvc", "scale.neighbour:measure", (flood,), after=after)
    return Row(f"scale-ping-{flood}", f"A ping's p99, {beside}", "ms", trial, goal=Goal("<", 10))


SCALE_ROWS = (
    *growth("connections", 1_000, "1,000 connections", "connect", "an item in and out", "close"),
    *growth("queues", 10_000, "10,000 queues", "create", "an item in and out", "delete"),
    *growth("streams", 1_000, "1,000 streams", "open", "a node", "end"),
    *growth("nodes", 100_000, "100,000 waiting nodes", "submit", "run", "cancel"),
    *growth("items", 1_000_000, "A million queued items", "put", "get and put", "delete"),
    *growth("tensor", 4_096, "A 4 GiB tensor", "enqueue", "sum and fetch", "free", unit="µs a MiB"),
    ping("nothing", "on an idle daemon"),
    ping("puts", "beside a flood of 1 KiB puts"),
    ping("nodes", "beside a flood of tiny nodes"),
    ping("pings", "beside a flood of pings"),
    ping("inferences", "beside HTTP inference on 64 connections", PREPARATIONS["mlp"]),
    ping("tensors", "beside 64 MiB tensors going both ways over TCP"),
)
