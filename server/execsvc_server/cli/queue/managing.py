"""`execsvc queue close`, `delete` and `redrive`."""

import argparse

import execsvc
from execsvc.errors import Error, FailedPreconditionError
from execsvc_server.cli.queue.opening import open_queue
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.text import counted


def run_close(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        queue = open_queue(svc, arguments.name)
        queue.close(arguments.cancel_pending, arguments.error)
        held = _held(queue)
    line = f"closed {queue.name!r}, which still holds {counted(held, 'item')}"
    report(arguments, {"queue": queue.name, "items": held}, [line])


def run_delete(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        queue = open_queue(svc, arguments.name)
        held = _held(queue)
        if held and not arguments.force:
            raise FailedPreconditionError(
                f"queue {queue.name!r} holds {counted(held, 'item')}; --force deletes it anyway"
            )
        queue.delete()
    line = f"deleted {queue.name!r}, with {counted(held, 'item')}"
    report(arguments, {"queue": queue.name, "items": held}, [line])


def run_redrive(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc:
        dead = open_queue(svc, arguments.name)
        to = None if arguments.to is None else open_queue(svc, arguments.to)
        try:
            moved = dead.redrive(to=to, n=arguments.count, timeout=arguments.timeout)
        except Error as error:
            if not error.enqueued:
                raise
            raise type(error)(f"{error} (after moving {counted(error.enqueued, 'item')})") from None
    line = f"moved {counted(moved, 'item')} out of {dead.name!r}"
    report(arguments, {"queue": dead.name, "moved": moved}, [line])


def _held(queue: execsvc.Queue) -> int:
    stats = queue.stats(timeout=PATIENCE)
    return int(stats["size"] + stats["leased"])
