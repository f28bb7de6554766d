"""Starts visitors, and decides how each one ends."""

import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from scripts.processes.children import fork
from scripts.soaking.clients import visit
from scripts.soaking.daemon import PATIENCE, Doors

_VISITORS = 4
_SECONDS_BETWEEN_SIGNALS = (0.5, 3.0)
_FATES = {
    "left": (signal.SIGTERM,),
    "killed": (signal.SIGKILL,),
    "frozen, then left": (signal.SIGSTOP, signal.SIGCONT, signal.SIGTERM),
    "frozen, then killed": (signal.SIGSTOP, signal.SIGKILL),
}


@dataclass
class _Visitor:
    process: BaseProcess
    fate: str
    signals: list[signal.Signals]
    next_at: float


class Crowd:
    def __init__(self, doors: Doors, log: Path, seed: int) -> None:
        self.fates: Counter[str] = Counter()
        self.problems: list[str] = []
        self._doors = doors
        self._log = log
        self._chance = random.Random(seed)
        self._visitors: list[_Visitor] = []

    @property
    def pids(self) -> list[int]:
        return [each.process.pid for each in self._visitors if each.process.pid]

    def step(self) -> None:
        self._visitors = [each for each in self._visitors if self._move_on(each)]
        if len(self._visitors) < _VISITORS:
            main = partial(visit, self._doors, self._chance.getrandbits(32))
            fate = self._chance.choice(list(_FATES))
            process = fork(main, self._log)
            self._visitors.append(_Visitor(process, fate, list(_FATES[fate]), self._soon()))

    def close(self) -> None:
        while self._visitors:
            process = self._visitors.pop().process
            process.kill()
            process.join()

    def _move_on(self, visitor: _Visitor) -> bool:
        """Returns whether it is still there."""
        process, now = visitor.process, time.monotonic()
        if (status := process.exitcode) is not None:
            if visitor.signals or status not in (0, -signal.SIGKILL):
                self.problems.append(f"a visitor ended with status {status}")
            self.fates[visitor.fate] += 1
            process.close()
            return False
        if visitor.signals and now > visitor.next_at:
            assert process.pid is not None
            os.kill(process.pid, visitor.signals.pop(0))
            visitor.next_at = self._soon()
        elif now > visitor.next_at + PATIENCE:
            self.problems.append(f"a visitor had not left {PATIENCE} s after it was asked to")
            visitor.signals, visitor.next_at = [signal.SIGKILL], now
        return True

    def _soon(self) -> float:
        return time.monotonic() + self._chance.uniform(*_SECONDS_BETWEEN_SIGNALS)
