"""The CPU time that each phase of a trial costs the daemon and its client together."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import execsvc
from benchmarks.trials.measuring import Figures, WrongResult
from benchmarks.trials.procfs import exact_cpu_seconds

# One whole period of a client's keep-alive pings.
IDLE_SECONDS = 2.0
QUIET_SECONDS = 0.03
QUIET_SHARE_OF_A_CORE = 0.2
PATIENCE_SECONDS = 60


class Costs:
    def __init__(self, svc: execsvc.Client) -> None:
        self.figures: Figures = {}
        self._svc = svc
        self._pid = svc.pid

    @contextmanager
    def phase(
        self, name: str, units: float, client_clock: Callable[[], float] = time.process_time
    ) -> Iterator[None]:
        """Record microseconds for each unit, with what the daemon goes on doing afterwards."""
        self._wait_until_quiet()
        before = self._cpu_seconds(client_clock)
        yield
        self._svc.ping()
        self._wait_until_quiet()
        self.figures[name] = (self._cpu_seconds(client_clock) - before) * 1e6 / units

    def idle(self, name: str, units: float, client_clock: Callable[[], float]) -> None:
        """Record microseconds a second for each unit, while nothing is asked of the daemon."""
        before, began = self._cpu_seconds(client_clock), time.monotonic()
        time.sleep(IDLE_SECONDS)
        spent = self._cpu_seconds(client_clock) - before
        self.figures[name] = spent * 1e6 / units / (time.monotonic() - began)

    def _cpu_seconds(self, client_clock: Callable[[], float]) -> float:
        return client_clock() + exact_cpu_seconds(self._pid)

    def _wait_until_quiet(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            before, began = exact_cpu_seconds(self._pid), time.monotonic()
            time.sleep(QUIET_SECONDS)
            spent = exact_cpu_seconds(self._pid) - before
            if spent < QUIET_SHARE_OF_A_CORE * (time.monotonic() - began):
                return
        raise WrongResult(f"the daemon was still busy after {PATIENCE_SECONDS} s")


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"{what} should be {wanted}, and is {found}")
