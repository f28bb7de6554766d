"""Asks the daemon on a thread of its own, so that a frozen daemon freezes no keys."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import cast

import execsvc
from execsvc_server.cli.talking import PATIENCE
from execsvc_server.inspection.findings import Report, with_findings
from execsvc_server.inspection.shapes import Snapshot

_LONGEST_RETRY = 1.0


def ask(svc: execsvc.Client) -> Report:
    return with_findings(cast(Snapshot, svc.inspect(timeout=PATIENCE)))


class Poller:
    def __init__(self, svc: execsvc.Client, interval: float, wake: Callable[[], None]) -> None:
        self._svc = svc
        self._interval = interval
        self._wake = wake
        self._answers: queue.SimpleQueue[Report | Exception] = queue.SimpleQueue()
        self._asked_at: float | None = None
        threading.Thread(target=self._poll, name="poller", daemon=True).start()

    def answers(self) -> Iterator[Report | execsvc.Error]:
        while not self._answers.empty():
            answer = self._answers.get()
            if isinstance(answer, Exception) and not isinstance(answer, execsvc.Error):
                raise answer
            yield answer

    def unanswered_for(self) -> float:
        asked_at = self._asked_at
        return 0.0 if asked_at is None else time.monotonic() - asked_at

    def _poll(self) -> None:
        pause = self._interval
        while True:
            time.sleep(pause)
            self._asked_at = time.monotonic()
            try:
                self._answers.put(ask(self._svc))  # After a failure, this connects again.
                pause = self._interval
            except Exception as error:
                self._answers.put(error)
                pause = min(self._interval, _LONGEST_RETRY)
            self._asked_at = None
            self._wake()
