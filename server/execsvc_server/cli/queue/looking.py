"""`execsvc queue list`, `stats` and `peek`, which change nothing in the daemon."""

import argparse
from typing import Any

import execsvc
from execsvc.errors import DataLossError, InvalidArgumentError, PermissionDeniedError
from execsvc_server.cli.files.destinations import Files, encode
from execsvc_server.cli.files.previews import preview_as_json, preview_as_text
from execsvc_server.cli.notation import to_notation
from execsvc_server.cli.queue.opening import open_queue
from execsvc_server.cli.queue_tables import describe_queue, describe_queues
from execsvc_server.cli.talking import PATIENCE, as_json, connect, report
from execsvc_server.text import printable


def run_list(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        if (queues := svc.stats(timeout=PATIENCE).get("queues")) is None:
            raise PermissionDeniedError(
                "listing queues needs the daemon's auth secret; "
                "inference_auth grants only inference"
            )
    report(arguments, queues, describe_queues(queues))


def run_stats(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        stats = open_queue(svc, arguments.name).stats(timeout=PATIENCE)
    report(arguments, stats, describe_queue(stats))


def run_peek(arguments: argparse.Namespace) -> None:
    files = _files_for_copies(arguments)
    with connect(arguments) as svc:
        found = open_queue(svc, arguments.name).peek(arguments.count)
        entries = [_entry(peeked) for peeked in found]
    if files is not None:
        _save_copies(entries, files)
    if arguments.json:
        print(as_json([_entry_as_json(entry) for entry in entries]))
    else:
        print("\n".join(map(_entry_as_text, range(len(entries)), entries)) or "no items")


def _files_for_copies(arguments: argparse.Namespace) -> Files | None:
    if arguments.output == "-" or (arguments.output is None and arguments.format):
        raise InvalidArgumentError("peek saves copies only in files; give --output FILE")
    if arguments.output is None:
        return None
    return Files(arguments.output, arguments.format, arguments.count > 1, arguments.force)


def _entry(peeked: execsvc.Peeked) -> dict[str, Any]:
    entry = {name: getattr(peeked, name) for name in ("id", "priority", "attempts", "error")}
    try:
        return entry | {"item": peeked.item}
    except DataLossError as error:
        return entry | {"damaged": str(error)}


def _save_copies(entries: list[dict[str, Any]], files: Files) -> None:
    for number, entry in enumerate(entries):
        if "item" in entry:
            files.check(number)
            files.write(number, encode(entry["item"], files.format))
            entry["file"] = files.name(number)


def _entry_as_json(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        name: preview_as_json(value) if name == "item" else to_notation(value)
        for name, value in entry.items()
    }


def _entry_as_text(number: int, entry: dict[str, Any]) -> str:
    lines = [f"{number}: {preview_as_text(entry['item']) if 'item' in entry else 'damaged'}"]
    for name, value in entry.items():
        is_default = value is None or (name in ("priority", "attempts") and not value)
        if name != "item" and not is_default:
            lines.append(f"   {name}: {value}")
    return "\n".join(map(printable, lines))
