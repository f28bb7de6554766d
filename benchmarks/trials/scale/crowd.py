"""Many connections, spread over processes.

Each connection has a thread, and a thousand of those in one process would measure its GIL.
"""

import resource
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np

from benchmarks.trials.processes import SPAWN
from benchmarks.trials.procfs import exact_cpu_seconds
from benchmarks.trials.scale.costs import expect
from execsvc import connect

CONNECTIONS_PER_PROCESS = 100


class Member:
    """One process's connections."""

    def __init__(self, target: str, count: int) -> None:
        self._target = target
        self._count = count

    def connect(self) -> None:
        self._clients = [connect(self._target) for _ in range(self._count)]
        self._queues = [client.queue("shared") for client in self._clients]

    def use(self) -> None:
        for number, queue in enumerate(self._queues):
            queue.enqueue(np.full(16, number))
            expect("an item", queue.dequeue()[0], number)

    def close(self) -> None:
        for client in self._clients:
            client.close()


class Crowd:
    def __init__(self, target: str, count: int) -> None:
        self._seconds_at_work = 0.0
        self._pipes: list[Connection] = []
        self._processes = []
        for first in range(0, count, CONNECTIONS_PER_PROCESS):
            ours, theirs = SPAWN.Pipe()
            member = Member(target, min(CONNECTIONS_PER_PROCESS, count - first))
            process = SPAWN.Process(target=_obey, args=(member, theirs), daemon=True)
            process.start()
            theirs.close()
            self._pipes.append(ours)
            self._processes.append(process)
        for pipe in self._pipes:
            pipe.recv()

    def each(self, work: Callable[[Member], None]) -> None:
        for pipe in self._pipes:
            pipe.send(work)
            self._seconds_at_work += pipe.recv()

    def seconds_at_work(self) -> float:
        """CPU time of all threads, without the idle ticking while another process has its turn."""
        return self._seconds_at_work

    def seconds_in_all(self) -> float:
        return sum(exact_cpu_seconds(process.pid) for process in self._processes)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()


def _obey(member: Member, pipe: Connection) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    pipe.send("ready")
    while True:
        work, before = pipe.recv(), time.process_time()
        work(member)
        pipe.send(time.process_time() - before)
