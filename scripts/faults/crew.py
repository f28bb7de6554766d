"""A round's worker processes. Each that is killed has a successor of the same name."""

import itertools
import os
import signal
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess
from pathlib import Path

from scripts.faults.consumer import Consumer
from scripts.faults.history import Violation
from scripts.faults.plan import RoundPlan, WorkerPlan
from scripts.faults.producer import Producer
from scripts.faults.worker import Worker
from scripts.processes.children import fork

_PATIENCE = 20
_CUE_SECONDS = 0.05


def queue_role(worker: WorkerPlan) -> type[Worker]:
    return Producer if worker.produces else Consumer


class Crew:
    def __init__(
        self,
        plan: RoundPlan,
        targets: Mapping[str, str],
        folder: Path,
        role_of: Callable[[WorkerPlan], type[Worker]] = queue_role,
    ) -> None:
        self._role_of = role_of
        self.violations: list[Violation] = []
        self._plan = plan
        self._workers = {worker.name: worker for worker in plan.workers}
        self._targets = targets
        self._folder = folder
        self._numbers = itertools.count(1)
        self._processes: dict[str, BaseProcess] = {}
        self._journals: dict[str, Path] = {}

    def start(self, name: str) -> None:
        worker, number = self._workers[name], next(self._numbers)
        queues = {queue.name: queue for queue in self._plan.queues}
        role = self._role_of(worker)

        journal = self._journals[name] = self._folder / f"{number}.jsonl"
        journal.touch()

        def main() -> None:
            role(worker, queues, self._targets[name], journal, self._plan.seed, number).run()

        self._processes[name] = fork(main, self._folder / "workers.log")

    def signal(self, name: str, number: int) -> None:
        process = self._processes[name]
        if process.pid is not None and process.is_alive():
            os.kill(process.pid, number)

    def wait_for_record(self, name: str) -> None:
        """Return as soon as it begins or ends a call, or after a moment if it is stuck."""
        journal, deadline = self._journals[name], time.monotonic() + _CUE_SECONDS
        size = journal.stat().st_size
        while journal.stat().st_size == size and time.monotonic() < deadline:
            time.sleep(0.00005)

    def kill(self, name: str) -> None:
        self.signal(name, signal.SIGKILL)
        self._reap(name, expected_status=-signal.SIGKILL)

    def stop_producers(self) -> bool:
        for worker in self._plan.workers:
            if worker.produces:
                self.signal(worker.name, signal.SIGTERM)
        return self.wait_for(lambda worker: worker.produces)

    def wait_for(self, chosen: Callable[[WorkerPlan], bool]) -> bool:
        """Returns whether they all finished."""
        deadline = time.monotonic() + _PATIENCE
        names = [name for name in self._processes if chosen(self._workers[name])]
        for name in names:
            self._processes[name].join(max(0, deadline - time.monotonic()))
            if self._processes[name].is_alive():
                what = f"{name} had not finished {_PATIENCE} s after its work should have ended"
                self.violations.append(Violation("hang", what))
            else:
                self._reap(name, expected_status=0)
        return not any(name in self._processes for name in names)

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.join()

    def _reap(self, name: str, expected_status: int) -> None:
        process = self._processes.pop(name)
        process.join()
        if process.exitcode != expected_status:
            what = f"{name} ended with status {process.exitcode}; see workers.log"
            self.violations.append(Violation("crash", what))
        process.close()
