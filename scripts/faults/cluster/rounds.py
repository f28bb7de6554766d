"""One round: three new daemons, work under faults, a recovery, an outage, and a drain."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

import execsvc
from scripts.faults import leaks
from scripts.faults.cluster.actors import role_of
from scripts.faults.cluster.layout import (
    DAEMONS,
    EMPTY,
    LEADER,
    PIPED,
    ROUTES,
    STEPS,
    ActorPlan,
    route_to,
    route_to_join,
)
from scripts.faults.cluster.rules.recovery import check_recovery
from scripts.faults.crew import Crew
from scripts.faults.history import KEEP_ALIVE, History, QueuePlan, Violation
from scripts.faults.journal import read_calls
from scripts.faults.nemesis import Nemesis
from scripts.faults.plan import RoundPlan
from scripts.faults.proxy import Proxy
from scripts.faults.rounds import tracebacks, unfinished
from scripts.faults.worker import open_queue
from scripts.processes.daemon import Daemon, DaemonError

_PATIENCE = 60
# Links between daemons are made when first needed, and outlast the work: one each way for each.
_FOR_LINKS = {"clients": len(DAEMONS) - 1, "descriptors": 2 * (len(DAEMONS) - 1)}


def play(plan: RoundPlan, folder: Path) -> tuple[History, list[Violation]]:
    """Returns the history, and what went wrong that no history shows."""
    with contextlib.ExitStack() as running:
        round = _Round(plan, folder, running)
        try:
            violations = round.run()
        except (DaemonError, execsvc.Error) as error:
            violations = [Violation("crash", f"{error!r}; see each daemon.log")]
    faults = round.nemesis.faults
    calls = read_calls(folder, faults + round.nemesis.dismissals)
    history = History({PIPED: plan.queues[0]}, calls, faults)
    return history, round.crew.violations + violations + tracebacks(folder)


def _daemon(name: str, folder: Path, proxy: Proxy) -> Daemon:
    folder.mkdir()
    flags = [f"--name={name}", f"--advertise={proxy.targets[route_to(name)]}"]
    if name != LEADER:
        flags += [f"--join={proxy.targets[route_to_join(name)]}", "--join-timeout=600"]
    return Daemon(folder, *flags, f"--keep-alive={KEEP_ALIVE}", "--grace=1")


class _Round:
    def __init__(self, plan: RoundPlan, folder: Path, running: contextlib.ExitStack) -> None:
        self._plan, self._folder = plan, folder
        self._actors = [each for each in plan.workers if isinstance(each, ActorPlan)]
        [self._producer] = [each for each in self._actors if each.produces]
        routes = [route for each in ROUTES.values() for route in each]
        proxy = running.enter_context(contextlib.closing(Proxy(routes, folder / "proxy.log")))
        self._daemons = {
            name: running.enter_context(contextlib.closing(_daemon(name, folder / name, proxy)))
            for name in DAEMONS
        }
        targets = {each.name: self._daemons[each.home].target for each in self._actors}
        self.crew = running.enter_context(contextlib.closing(Crew(plan, targets, folder, role_of)))
        self.nemesis = Nemesis(self._daemons, ROUTES, self.crew, proxy)

    def run(self) -> list[Violation]:
        for name in DAEMONS:
            self.nemesis.start_daemon(name)
        self._wait_for_joins()
        before = self._set_up()
        for each in self._actors:
            self.crew.start(each.name)
        for faults in ([], self._plan.faults[:-1], self._plan.faults[-1:]):
            self.nemesis.run(faults)
            if violations := self._wait_for_recovery():
                return violations + self._drain()
        if violations := self._drain():
            return violations
        for name, daemon in self._daemons.items():
            with execsvc.connect(daemon.target) as svc:
                found = leaks.find_leaks(svc, daemon, before[name])
            violations += [Violation("leak", f"{name}: {each.what}") for each in found]
        for daemon in reversed(self._daemons.values()):
            daemon.terminate()
        return violations

    def _wait_for_joins(self) -> None:
        for name in DAEMONS[1:]:
            self._daemons[name].wait_for_log(b"joined the cluster", "join")

    def _set_up(self) -> dict[str, leaks.Usage]:
        """Every client is closed before the first fork, since a client has a thread."""
        before, [piped] = {}, self._plan.queues
        for name, daemon in self._daemons.items():
            with execsvc.connect(daemon.target) as svc:
                for queue in (piped, EMPTY):
                    open_queue(svc, queue)
                usage = leaks.measure(svc, daemon)
            before[name] = usage | {what: usage[what] + more for what, more in _FOR_LINKS.items()}
        with execsvc.connect(self._daemons[self._producer.home].target) as svc:
            _insist(lambda: self._lay_pipe(svc, piped))
        return before

    def _lay_pipe(self, svc: execsvc.Client, piped: QueuePlan) -> None:
        sink = open_queue(svc.worker(self._producer.peer, timeout=_PATIENCE), piped)
        svc.pipe(PIPED, source=open_queue(svc, piped), sink=sink)

    def _wait_for_recovery(self) -> list[Violation]:
        self._wait_for_joins()
        since, faults = time.monotonic(), self.nemesis.faults
        while True:
            time.sleep(0.5)
            calls = read_calls(self._folder, faults)
            violations = list(check_recovery(self._actors, calls, faults, since))
            if not violations or time.monotonic() > since + _PATIENCE:
                return violations

    def _drain(self) -> list[Violation]:
        """The pipe closes its sink once its source has ended, and so ends the consumer."""
        for each in self._actors:
            if each.queue.name != PIPED:
                self.nemesis.dismiss(each.name)
        with execsvc.connect(self._daemons[self._producer.home].target) as svc:
            if drained := self.crew.stop_producers():
                svc.queue(PIPED, create=False).close(timeout=_PATIENCE)
                drained = self.crew.wait_for(lambda _: True)
            if not drained:
                pipe = svc.pipe(PIPED).stats()
                return [Violation("hang", f"not drained: {unfinished(svc)}, and the pipe {pipe}")]
            _insist(lambda: _free_unclaimed(svc))
        return []


def _free_unclaimed(svc: execsvc.Client) -> None:
    if len(svc.workers()) < len(DAEMONS):
        raise execsvc.UnavailableError("the leader has lost a worker")
    for step in STEPS:
        svc.reset_rendezvous(step)


def _insist(action: Callable[[], object]) -> None:
    """On a busy machine, a link can fall silent even with no fault."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(execsvc.UnavailableError):
            action()
            return
        time.sleep(0.1)
    action()
