"""One round: a new daemon and data folder, work under faults, and then a drain to the last item."""

import contextlib
from pathlib import Path

import execsvc
from scripts.faults import leaks
from scripts.faults.crew import Crew
from scripts.faults.history import DAEMON, History, Violation
from scripts.faults.journal import read_calls
from scripts.faults.nemesis import Nemesis
from scripts.faults.plan import RoundPlan
from scripts.faults.proxy import Proxy
from scripts.faults.worker import open_queue
from scripts.processes.daemon import Daemon, DaemonError

_PATIENCE = 20


def play(plan: RoundPlan, folder: Path) -> tuple[History, list[Violation]]:
    """Returns the history, and what went wrong that no history shows."""
    daemon = Daemon(folder)
    over_tcp = frozenset(worker.name for worker in plan.workers if worker.over_tcp)
    with contextlib.ExitStack() as running:
        running.callback(daemon.close)
        proxy = running.enter_context(contextlib.closing(Proxy(over_tcp, folder / "proxy.log")))
        targets = {each.name: proxy.targets.get(each.name, daemon.target) for each in plan.workers}
        crew = running.enter_context(contextlib.closing(Crew(plan, targets, folder)))
        nemesis = Nemesis({DAEMON: daemon}, {DAEMON: over_tcp}, crew, proxy)
        try:
            nemesis.start_daemon(DAEMON)
            violations = _work_and_drain(plan, daemon, crew, nemesis)
        except (DaemonError, execsvc.Error) as error:
            violations = [Violation("crash", f"{error!r}; see daemon.log")]
    queues = {queue.name: queue for queue in plan.queues}
    history = History(queues, read_calls(folder, nemesis.faults), nemesis.faults, over_tcp)
    return history, crew.violations + violations + tracebacks(folder)


def _work_and_drain(
    plan: RoundPlan, daemon: Daemon, crew: Crew, nemesis: Nemesis
) -> list[Violation]:
    # Closed before the first fork, since a client has a thread.
    with execsvc.connect(daemon.target) as svc:
        _create_queues(svc, plan)
        before = leaks.measure(svc, daemon)
    for worker in plan.workers:
        crew.start(worker.name)
    nemesis.run(plan.faults)
    with execsvc.connect(daemon.target) as svc:
        _create_queues(svc, plan)
        if not (crew.stop_producers() and _drain(svc, plan, crew)):
            return [Violation("hang", f"not drained: {unfinished(svc)}")]
        found = leaks.find_leaks(svc, daemon, before)
    daemon.terminate()
    return found


def _create_queues(svc: execsvc.Client, plan: RoundPlan) -> None:
    for queue in plan.queues:
        if queue.dead_letters_of is None:
            open_queue(svc, queue)


def _drain(svc: execsvc.Client, plan: RoundPlan, crew: Crew) -> bool:
    """Consumers run to the end of their closed queues: first those that feed the others."""
    for collecting in (False, True):
        stage = [each for each in plan.workers if not each.produces and each.collects == collecting]
        for worker in stage:
            svc.queue(worker.queue.name, create=False).close(timeout=_PATIENCE)
        if not crew.wait_for(stage.__contains__):
            return False
    return True


def unfinished(svc: execsvc.Client) -> dict[str, dict[str, int]]:
    return {
        name: {"size": stats["size"], "leased": stats["leased"]}
        for name, stats in svc.stats()["queues"].items()
        if stats["size"] or stats["leased"]
    }


def tracebacks(folder: Path) -> list[Violation]:
    found = []
    for log in folder.rglob("*.log"):
        # Ctrl-C inside a finalizer is printed and dropped, which is Python's way.
        reports = log.read_text(errors="replace").split("Traceback (most recent call last)")[1:]
        if any("\nKeyboardInterrupt" not in report for report in reports):
            found.append(Violation("crash", f"there is a traceback in {log.relative_to(folder)}"))
    return found
