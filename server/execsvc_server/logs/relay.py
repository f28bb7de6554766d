"""Turns what a worker or a library prints into records of the log."""

import contextlib
import json
import logging
import os
import threading
import time
from collections.abc import Iterator

_MAX_LINE_BYTES = 8192
_LAST_LINES_SECONDS = 0.2
_RECORD_MARK = "\x1eexecsvc record "
_MAX_RECORD_TEXT = 2**17
_MAX_RECORD_LINE = 16 * _MAX_RECORD_TEXT  # JSON takes up to twelve characters for one.

logger = logging.getLogger("execsvc.output")


class _Relays:
    def __init__(self) -> None:
        self.wanted = False
        self.threads: set[threading.Thread] = set()


_RELAYS = _Relays()


class RecordLine(logging.Formatter):
    """For a worker: puts a record on one line, from which the relay makes it a record again."""

    def format(self, record: logging.LogRecord) -> str:
        text, half = super().format(record), _MAX_RECORD_TEXT // 2
        if len(text) > _MAX_RECORD_TEXT:
            text = text[:half] + text[-half:]
        # On a fresh line, since the model may have left one unfinished.
        return f"\n{_RECORD_MARK}{json.dumps([record.levelno, text])}"


def workers_are_relayed() -> bool:
    return _RELAYS.wanted


def relay_workers() -> None:
    _RELAYS.wanted = True
    logger.setLevel(logging.INFO)  # What a model prints is shown at any log level.


@contextlib.contextmanager
def output_for(label: str) -> Iterator[int]:
    """Yield the descriptor that a child process should print to."""
    if not _RELAYS.wanted:
        yield 2  # A private daemon's workers print where its owner does.
        return
    descriptor, thread = _start_relay(label)
    _RELAYS.threads = {thread, *(each for each in _RELAYS.threads if each.is_alive())}
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def relay_own_standard_error() -> None:
    descriptor, _ = _start_relay("a library")
    # A library that printed with the GIL held would otherwise wait for a thread that needs it.
    os.set_blocking(descriptor, False)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def wait_for_last_lines() -> None:
    """A worker's last words often say why the daemon is about to exit."""
    deadline = time.monotonic() + _LAST_LINES_SECONDS
    for thread in _RELAYS.threads:
        thread.join(max(0, deadline - time.monotonic()))


def _start_relay(label: str) -> tuple[int, threading.Thread]:
    reading, writing = os.pipe()
    thread = threading.Thread(target=_relay, args=(reading, label), name="output", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        os.close(reading)
        os.close(writing)
        raise
    return writing, thread


def _relay(descriptor: int, label: str) -> None:
    # Universal newlines make a line of each state of a progress bar.
    with open(descriptor, encoding="utf-8", errors="backslashreplace") as pipe:
        while line := pipe.readline(_MAX_LINE_BYTES):
            if line.startswith(_RECORD_MARK):
                line += "" if line.endswith("\n") else pipe.readline(_MAX_RECORD_LINE)
                _log_record(label, line.removeprefix(_RECORD_MARK))
            elif line.strip():
                logger.info("%s printed: %s", label, line.rstrip())


def _log_record(label: str, line: str) -> None:
    try:
        level, text = json.loads(line)
        message, _, traceback = str(text).partition("\n")
        fields = {"client": label, "traceback": traceback}
        logging.getLogger("execsvc").log(level, "%s", message, extra=fields)
    except (ValueError, TypeError):  # Another thread printed into the middle of it.
        logger.info("%s printed: %s", label, line.rstrip())
