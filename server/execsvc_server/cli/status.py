"""`execsvc status`: what a running daemon holds and who waits on it."""

import argparse
import json
import os
from collections.abc import Mapping
from typing import Any

import execsvc
from execsvc_server.cli.text import format_duration, format_size, format_table, printable

_TIMEOUT = 10.0

Stats = Mapping[str, Any]


def run(arguments: argparse.Namespace) -> None:
    with execsvc.connect(arguments.target, auth=os.environ.get("EXECSVC_AUTH") or None) as svc:
        stats = svc.stats(timeout=_TIMEOUT)
        print(json.dumps(stats, indent=2) if arguments.json else describe(stats, svc.target))


def describe(stats: Stats, target: str) -> str:
    sections = [
        _describe_daemon(stats, target),
        _describe_queues(stats["queues"]),
        _describe_models(stats["models"]),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _describe_daemon(stats: Stats, target: str) -> list[str]:
    heading = (
        f"execsvc {stats['version']} at {target}, pid {stats['pid']}, "
        f"up {format_duration(stats['uptime'])}"
    )
    shared = stats["shared_memory"]
    shared_use = f"{_use_of(shared)}, {format_size(shared['resident'])} resident"
    counts = ("clients", "streams", "handles", "tokens", "messages")
    rows = [
        ("memory", _use_of(stats["memory"])),
        ("shared memory", shared_use if shared["limit"] else "off"),
        *((name, f"{stats[name]:,}") for name in counts),
    ]
    return [printable(heading), "", *format_table(rows)]


def _use_of(memory: Stats) -> str:
    return f"{format_size(memory['used'])} of {format_size(memory['limit'])}"


def _describe_queues(queues: Mapping[str, Stats]) -> list[str]:
    if not queues:
        return ["no queues"]
    rows = [
        (
            printable(name),
            f"{queue['size']:,} of {queue['capacity']:,}",
            f"{format_size(queue['bytes'])} of {format_size(queue['max_bytes'])}",
            *(f"{queue[count]:,}" for count in ("leased", "enqueued", "dequeued")),
            _queue_state(queue),
        )
        for name, queue in sorted(queues.items())
    ]
    heading = ("QUEUE", "ITEMS", "BYTES", "LEASED", "ENQUEUED", "DEQUEUED", "STATE")
    return format_table([heading, *rows])


def _queue_state(queue: Stats) -> str:
    parts = ["closed" if queue["closed"] else "open"]
    for action in ("enqueue", "dequeue"):
        if waiting := queue[f"waiting_{action}s"]:
            parts.append(f"{waiting:,} waiting to {action}")
    return ", ".join(parts)


def _describe_models(models: Mapping[str, Stats]) -> list[str]:
    if not models:
        return ["no models"]
    rows = [
        (
            printable(name),
            printable(model["state"]),
            f"{model['requests']:,}",
            f"{model['failures']:,}",
            f"{model['run_seconds']:,.2f}s",
        )
        for name, model in sorted(models.items())
    ]
    return format_table([("MODEL", "STATE", "REQUESTS", "FAILURES", "RUN TIME"), *rows])
