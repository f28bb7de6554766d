"""`execsvc queue put`."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import execsvc
from execsvc.errors import Error, InvalidArgumentError, UnavailableError
from execsvc_server.cli.files.destinations import NUMBER, with_number
from execsvc_server.cli.files.sources import check_readable, name_of, read_items
from execsvc_server.cli.queue.opening import checked_text, open_queue
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.text import counted

_FILE = "{file}"


def run_put(arguments: argparse.Namespace) -> None:
    _check(arguments)
    with connect(arguments) as svc:
        queue = _open(svc, arguments)
        duplicates_before = _duplicates(queue, arguments)
        accepted = _enqueue_all(queue, arguments)
        duplicates = _duplicates(queue, arguments) - duplicates_before
    line = f"{queue.name!r} accepted {counted(accepted, 'item')}"
    if duplicates:
        line += f", and dropped {counted(duplicates, 'duplicate')} meanwhile"
    report(arguments, {"queue": queue.name, "accepted": accepted, "duplicates": duplicates}, [line])


def _check(arguments: argparse.Namespace) -> None:
    if (arguments.durable or arguments.capacity) and not arguments.create:
        raise InvalidArgumentError("--durable and --capacity describe a new queue; add --create")
    if arguments.files.count("-") > 1:
        raise InvalidArgumentError("standard input can be read only once, so give one -")
    for path in arguments.files:
        check_readable(path)
    if arguments.id is not None:
        ids = Counter(_id_for(arguments.id, path, n) for n, path in enumerate(arguments.files))
        [(commonest, uses)] = ids.most_common(1)
        if uses > 1:
            raise _shared_id(commonest)


def _open(svc: execsvc.Client, arguments: argparse.Namespace) -> execsvc.Queue:
    if not arguments.create:
        return open_queue(svc, arguments.name, " (--create would make it)")
    return svc.queue(
        checked_text("a queue's name", arguments.name),
        capacity=arguments.capacity,
        durable=arguments.durable or None,
        order=None if arguments.priority is None else "priority",
    )


def _enqueue_all(queue: execsvc.Queue, arguments: argparse.Namespace) -> int:
    accepted = 0
    try:
        for path, item, item_id in _items(arguments):
            _enqueue(queue, path, item, item_id, arguments)
            accepted += 1
    except Error as error:
        if not accepted:
            raise
        raise type(error)(f"{error} ({counted(accepted, 'item')} went in before it)") from None
    return accepted


def _enqueue(
    queue: execsvc.Queue, path: str, item: Any, item_id: str | None, arguments: argparse.Namespace
) -> None:
    try:
        # Not through a writer, which a queue with `writers=N` would count as one of its own.
        queue.enqueue(item, id=item_id, priority=arguments.priority, timeout=arguments.timeout)
    except Error as error:
        unknown = isinstance(error, UnavailableError) and error.outcome_unknown
        outcome = "may or may not have gone in" if unknown else "did not go in"
        raise type(error)(f"an item of {name_of(path)} {outcome}: {error}") from None


def _items(arguments: argparse.Namespace) -> Iterator[tuple[str, Any, str | None]]:
    """Reads one file at a time, so that all of them together need not fit in memory."""
    number = 0
    for path in arguments.files:
        items = read_items(path)
        if arguments.id is not None and len(items) > 1 and NUMBER not in arguments.id:
            raise _shared_id(_id_for(arguments.id, path, number))
        for item in items:
            yield path, item, None if arguments.id is None else _id_for(arguments.id, path, number)
            number += 1


def _id_for(pattern: str, path: str, number: int) -> str:
    return checked_text("--id", with_number(pattern, number).replace(_FILE, os.path.basename(path)))


def _shared_id(item_id: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"several items would have the id {item_id!r}, and all but one would be dropped; "
        f"put {_FILE} or {NUMBER} in --id to tell them apart"
    )


def _duplicates(queue: execsvc.Queue, arguments: argparse.Namespace) -> int:
    return 0 if arguments.id is None else int(queue.stats(timeout=PATIENCE)["duplicates"])
