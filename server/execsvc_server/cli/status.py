"""`execsvc status`: what a running daemon holds and who waits on it."""

import argparse
from collections.abc import Mapping

from execsvc_server.cli.model_tables import describe_models, describe_pipes
from execsvc_server.cli.queue_tables import Stats, describe_queues
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.text import format_duration, format_size, format_table, printable


def run(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        stats = svc.stats(timeout=PATIENCE)
        report(arguments, stats, [describe(stats, svc.target)])


def describe(stats: Stats, target: str) -> str:
    is_whole = "queues" in stats  # The secret for inference is told only the health and models.
    sections = _sections(stats, target) if is_whole else _sections_for_inference(stats, target)
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _sections_for_inference(stats: Stats, target: str) -> list[list[str]]:
    state = "stopping" if stats["stopping"] else "ready" if stats["ready"] else "not ready"
    return [
        [printable(f"execsvc {stats['version']} at {target}, {state}")],
        describe_models(stats["models"]),
        ["The rest needs the daemon's auth secret; inference_auth grants only inference."],
    ]


def _sections(stats: Stats, target: str) -> list[list[str]]:
    return [
        _describe_daemon(stats, target),
        describe_queues(stats["queues"]),
        _describe_cells(stats["cells"]),
        _describe_variables(stats.get("variables", {})),
        describe_models(stats["models"]),
        describe_pipes(stats["pipes"]),
    ]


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
        ("data folder", printable(stats["data_dir"] or "none, so no durable queues")),
        *_describe_cluster(stats["cluster"]),
        *((name, _addresses(stats, name)) for name in ("http", "grpc") if stats[name]),
        *((name, f"{stats[name]:,}") for name in counts),
    ]
    return [printable(heading), "", *format_table(rows)]


def _describe_cluster(cluster: Stats) -> list[tuple[str, str]]:
    if cluster["name"] is None:
        return []
    state = f"{cluster['workers']:,} alive, {cluster['lost']:,} lost, led by {cluster['leader']}"
    return [
        ("worker", cluster["name"]),
        ("cluster", state if cluster["connected"] else "no leader"),
    ]


def _addresses(stats: Stats, front: str) -> str:
    secured = stats.get("tls", ())
    return printable(", ".join(each + " (TLS)" * (each in secured) for each in stats[front]))


def _use_of(memory: Stats) -> str:
    return f"{format_size(memory['used'])} of {format_size(memory['limit'])}"


def _describe_variables(variables: Mapping[str, Stats]) -> list[str]:
    rows = [
        (printable(name), printable(f"{each['dtype']} {each['shape']}"), format_size(each["bytes"]))
        for name, each in sorted(variables.items())
    ]
    return format_table([("VARIABLE", "TYPE", "BYTES"), *rows]) if rows else []


def _describe_cells(cells: Mapping[str, Stats]) -> list[str]:
    rows = [
        (printable(name), str(cell["version"]), format_size(cell["bytes"]))
        for name, cell in sorted(cells.items())
    ]
    return format_table([("CELL", "VERSION", "BYTES"), *rows]) if rows else []
