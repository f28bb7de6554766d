"""`execsvc queue get`: lease, write, sync, and only then ack."""

import argparse
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import execsvc
from execsvc.errors import (
    DataLossError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    QueueClosedError,
)
from execsvc_server.cli.files.destinations import Files, StandardOutput, encode
from execsvc_server.cli.files.formats import JSON, NPZ
from execsvc_server.cli.queue.opening import open_queue
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.text import counted, printable

Destination = Files | StandardOutput


def run_get(arguments: argparse.Namespace) -> None:
    destination = _destination(arguments)
    with connect(arguments) as svc:
        moved = _move_all(open_queue(svc, arguments.name), destination, arguments)
        if isinstance(destination, StandardOutput):
            for _ in moved:
                pass
        elif arguments.json:
            _report_as_json(moved, arguments)
        else:
            for facts in moved:
                print(f"wrote {printable(facts['file'])}", flush=True)


def _report_as_json(moved: Iterator[dict[str, Any]], arguments: argparse.Namespace) -> None:
    written: list[dict[str, Any]] = []
    try:
        written.extend(moved)
    finally:  # After an error too, since these items have left the queue.
        report(arguments, written, [])


def _destination(arguments: argparse.Namespace) -> Destination:
    several = arguments.all or (arguments.count or 1) > 1
    if arguments.output != "-":
        return Files(arguments.output, arguments.format, several, arguments.force)
    output = StandardOutput(arguments.format, several)
    if arguments.json and output.format is not JSON:
        raise InvalidArgumentError(
            f"--json and --format {arguments.format} cannot share standard output; name a file"
        )
    return output


def _move_all(
    queue: execsvc.Queue, destination: Destination, arguments: argparse.Namespace
) -> Iterator[dict[str, Any]]:
    timeout = 0 if arguments.all and arguments.timeout is None else arguments.timeout
    for number in itertools.count() if arguments.all else range(arguments.count or 1):
        try:
            yield _move(queue, destination, number, timeout)
        except Error as error:
            if arguments.all and isinstance(error, DeadlineExceededError | QueueClosedError):
                return
            if not number:
                raise
            raise type(error)(f"{error} (after writing {counted(number, 'item')})") from None


def _move(
    queue: execsvc.Queue, destination: Destination, number: int, timeout: float | None
) -> dict[str, Any]:
    # A lease that fails uses up one of the item's attempts, so foresee what can be foreseen.
    destination.check(number)
    _check_next_item_fits(queue, destination)
    name = destination.name(number)
    with queue.lease(ttl=None, timeout=timeout) as lease:
        destination.write(number, encode(lease.item, destination.format))
        try:
            lease.ack()
        except Error as error:
            raise type(error)(f"wrote {name}, but the item may still be queued: {error}") from None
    return {"file": name, "id": lease.id, "priority": lease.priority, "attempt": lease.attempt}


def _check_next_item_fits(queue: execsvc.Queue, destination: Destination) -> None:
    if destination.format is NPZ:
        return
    with contextlib.suppress(DataLossError):  # The lease reports it, and clears it away.
        for peeked in queue.peek(1, timeout=PATIENCE):
            encode(peeked.item, destination.format)
