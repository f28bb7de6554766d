"""Queues' statistics as tables, for `status` and `queue`."""

from collections.abc import Mapping
from typing import Any

from execsvc_server.text import brief, format_size, format_table, printable

Stats = Mapping[str, Any]

_NO_PRACTICAL_BOUND = 2**50
_NOTABLE_COUNTS = {
    "waiting_enqueues": "waiting to enqueue",
    "waiting_dequeues": "waiting to dequeue",
    "delayed": "delayed",
    "dropped": "dropped",
    "expired": "expired",
    "duplicates": "deduplicated",
    "dead_lettered": "dead-lettered",
    "damaged": "damaged",
}


def describe_queues(queues: Mapping[str, Stats]) -> list[str]:
    if not queues:
        return ["no queues"]
    dead_letters = {queue["dead_letter"] for queue in queues.values()}
    rows = [
        (
            printable(name),
            _kind(queue, name in dead_letters),
            _items(queue),
            _bytes(queue),
            *(f"{queue[count]:,}" for count in ("leased", "enqueued", "dequeued")),
            _state(queue),
        )
        for name, queue in sorted(queues.items())
    ]
    heading = ("QUEUE", "KIND", "ITEMS", "BYTES", "LEASED", "ENQUEUED", "DEQUEUED", "STATE")
    return format_table([heading, *rows])


def describe_queue(queue: Stats) -> list[str]:
    """Every figure, under the name that it has in `q.stats()`."""
    return format_table([(name, _value(name, value)) for name, value in queue.items()])


def _value(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name in ("capacity", "max_bytes") and value >= _NO_PRACTICAL_BOUND:
        return "no limit"
    if name in ("bytes", "max_bytes"):
        return format_size(value)
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def _items(queue: Stats) -> str:
    bounded = queue["capacity"] < _NO_PRACTICAL_BOUND
    return f"{queue['size']:,}" + (f" of {queue['capacity']:,}" if bounded else "")


def _bytes(queue: Stats) -> str:
    bounded = queue["max_bytes"] < _NO_PRACTICAL_BOUND
    limit = f" of {format_size(queue['max_bytes'])}" if bounded else ""
    return format_size(queue["bytes"]) + limit


def _kind(queue: Stats, holds_dead_letters: bool) -> str:
    parts = [queue["order"], *(flag for flag in ("durable", "exclusive") if queue[flag])]
    if queue["on_full"] != "block":
        parts.append(queue["on_full"])
    if holds_dead_letters:
        parts.append("dead letters")
    return ", ".join(parts)


def _state(queue: Stats) -> str:
    parts = ["closed" if queue["closed"] else "open"]
    if queue["writers"]:
        parts.append(f"{queue['writers_finished']:,} of {queue['writers']:,} writers finished")
    parts += [f"{queue[name]:,} {label}" for name, label in _NOTABLE_COUNTS.items() if queue[name]]
    if (error := queue["error"]) is not None:
        parts.append(f"error: {brief(error)}")
    return ", ".join(parts)
