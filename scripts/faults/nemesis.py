"""Carries out the planned faults, and records when each began and ended."""

import signal
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from scripts.faults.crew import Crew
from scripts.faults.history import Fault
from scripts.faults.plan import FaultPlan
from scripts.faults.proxy import Proxy
from scripts.faults.worker import CLOSE_SIGNAL
from scripts.processes.daemon import Daemon

_DELAY_SECONDS = 0.04


class Nemesis:
    def __init__(
        self,
        daemons: Mapping[str, Daemon],
        routes: Mapping[str, Collection[str]],
        crew: Crew,
        proxy: Proxy,
    ) -> None:
        """`routes` has the proxy's routes to each daemon."""
        self.faults: list[Fault] = []
        self.dismissals: list[Fault] = []
        self._daemons = daemons
        self._routes = routes
        self._crew = crew
        self._proxy = proxy
        self._paused_since: dict[FaultPlan, float] = {}

    def run(self, plans: Sequence[FaultPlan]) -> None:
        steps: list[tuple[float, Callable[[], None]]] = []
        for plan in plans:
            if plan.seconds:
                steps.append((plan.at, partial(self._pause, plan)))
                steps.append((plan.at + plan.seconds, partial(self._resume, plan)))
            else:
                steps.append((plan.at, partial(self._strike, plan)))
        origin = time.monotonic()
        for at, step in sorted(steps, key=lambda step: step[0]):
            # After a slow restart the rest come later, and not all at once.
            origin = max(origin, time.monotonic() - at)
            time.sleep(max(0, origin + at - time.monotonic()))
            step()

    def start_daemon(self, name: str) -> None:
        self._proxy.lead_to(self._daemons[name].start(), self._routes[name])

    def dismiss(self, worker: str) -> None:
        """Kill it, with no successor."""
        start = time.monotonic()
        self._crew.kill(worker)
        self.dismissals.append(Fault("kill", worker, start, time.monotonic()))

    def _strike(self, plan: FaultPlan) -> None:
        if plan.target in self._daemons:
            self._record_death(plan, self._stop_daemon(plan))
            self.start_daemon(plan.target)
            return
        start = self._take_aim(plan)
        if plan.kind in ("interrupt", "close"):
            self._signal(plan.target, CLOSE_SIGNAL if plan.kind == "close" else signal.SIGINT)
            self._record(plan, start)
        else:
            self._crew.kill(plan.target)
            self._record_death(plan, start)
            self._crew.start(plan.target)

    def _stop_daemon(self, plan: FaultPlan) -> float:
        start = time.monotonic()
        self._proxy.lead_to(None, self._routes[plan.target])
        self._take_aim(plan)
        if plan.kind == "terminate":
            self._daemons[plan.target].terminate()
        else:
            self._daemons[plan.target].kill()
        return start

    def _pause(self, plan: FaultPlan) -> None:
        self._paused_since[plan] = self._take_aim(plan)
        if plan.kind == "freeze":
            self._signal(plan.target, signal.SIGSTOP)
        elif plan.kind == "down":
            self._stop_daemon(plan)
        elif plan.kind == "delay":
            self._proxy.delay(plan.target, _DELAY_SECONDS)
        else:
            self._proxy.stall(plan.target)

    def _resume(self, plan: FaultPlan) -> None:
        if plan not in self._paused_since:
            return
        if plan.kind == "freeze":
            self._signal(plan.target, signal.SIGCONT)
        elif plan.kind == "cut":
            self._proxy.cut(plan.target)
        elif plan.kind != "down":
            self._proxy.resume(plan.target)
        self._record(plan, self._paused_since.pop(plan))
        if plan.kind == "down":
            self.start_daemon(plan.target)

    def _take_aim(self, plan: FaultPlan) -> float:
        if plan.cue is not None:
            self._crew.wait_for_record(plan.cue)
        return time.monotonic()

    def _signal(self, target: str, number: int) -> None:
        if target in self._daemons:
            self._daemons[target].signal(number)
        else:
            self._crew.signal(target, number)

    def _record_death(self, plan: FaultPlan, start: float) -> None:
        self._record(plan, start)
        for pause in list(self._paused_since):
            if (pause.kind, pause.target) == ("freeze", plan.target):
                self._record(pause, self._paused_since.pop(pause))

    def _record(self, plan: FaultPlan, start: float) -> None:
        self.faults.append(Fault(plan.kind, plan.target, start, time.monotonic()))
