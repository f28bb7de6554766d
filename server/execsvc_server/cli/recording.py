"""Copies a trace from the daemon to a file as it is recorded."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any, TextIO

import execsvc
from execsvc_client.blocking.driver import run
from execsvc_client.core.calls import request
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.source import open_link
from execsvc_server.cli.talking import PATIENCE, connect, report
from execsvc_server.text import counted, printable
from execsvc_server.tracing.chrome import TraceFile

_POLL_SECONDS = 0.05


def record(arguments: argparse.Namespace) -> None:
    with connect(arguments) as svc, _stop_requests() as stops:
        # Before the file is made, so that a refusal leaves none behind.
        link = run(open_link(svc._endpoint, Limits(PATIENCE)))
        facts = _ask(link, "trace.start")
        end = time.monotonic() + arguments.seconds
        with _create(arguments.output, arguments.force) as file:
            recording = _Recording(link, facts["id"], TraceFile(file, facts["pid"]))
            print(f"recording for {arguments.seconds:g} s; Ctrl-C ends it", file=sys.stderr)
            try:
                while not stops and (left := end - time.monotonic()) > 0:
                    if not recording.copy_some():
                        time.sleep(min(left, _POLL_SECONDS))
                recording.stop()
            finally:
                # Even if the daemon has died: its last moments may be what is wanted.
                recording.file.finish(began=facts["began"], dropped=recording.dropped)
    _report(arguments, recording)


class _Recording:
    def __init__(self, link: Link, id: int, file: TraceFile) -> None:
        self.file = file
        self.dropped = 0
        self._link = link
        self._id = id

    def copy_some(self) -> bool:
        """Returns whether there is more."""
        answer = _ask(self._link, "trace.read", self._id)
        for event in answer["events"]:
            self.file.add(event)
        self.dropped = answer["dropped"]
        return bool(answer["more"])

    def stop(self) -> None:
        # The daemon records a span when it ends, so a stuck pipeline would otherwise show nothing.
        waits = _ask(self._link, "inspect")["waits"]
        ended = _ask(self._link, "trace.stop", self._id)
        while self.copy_some():
            pass
        for wait in waits:
            began = max(0.0, ended - wait["seconds"])
            details = {key: wait[key] for key in ("reason", "seconds", "count")}
            self.file.add((f"{wait['who']} still waits", wait["what"], began, ended, details))


def _ask(link: Link, message: str, *fields: object) -> Any:
    """Always on one link, since a client that reconnects has lost its trace."""
    return run(request(link, message, Limits(PATIENCE), *fields))


def _create(path: str, force: bool) -> TextIO:
    try:
        return open(path, "w" if force else "x", encoding="ascii")
    except FileExistsError:
        raise execsvc.AlreadyExistsError(f"{path} exists; --force replaces it") from None


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """The first signal is only noted, so that it tears no event. A second acts as usual."""
    stops: list[int] = []
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _frame: object) -> None:
        stops.append(number)
        restore()

    for number in usual:
        signal.signal(number, note)
    try:
        yield stops
    finally:
        restore()


def _report(arguments: argparse.Namespace, recording: _Recording) -> None:
    events, dropped = recording.file.records, recording.dropped
    path = printable(arguments.output)
    lines = [f"wrote {counted(events, 'event')} to {path}; open it at https://ui.perfetto.dev"]
    if dropped:
        lines.append(f"the daemon dropped {dropped:,} more, which came faster than they were read")
    report(arguments, {"file": arguments.output, "events": events, "dropped": dropped}, lines)
