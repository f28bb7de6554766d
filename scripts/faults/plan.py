"""All that the seed decides ahead of a run: each round's queues, workers and faults."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scripts.faults.history import DAEMON, KEEP_ALIVE, QueuePlan

_FAULTS_PER_ROUND = 100
_MEAN_GAP = 0.12
_RESTART_SECONDS = 0.5
_FAULTS_PER_SECOND = 5
_CLIENT_FAULTS = {"kill": 30, "interrupt": 22, "freeze": 14, "close": 12, "cut": 14, "stall": 8}
_DAEMON_FREEZE_SHARE = 0.04
_FAULTS_PER_RESTART = 6
# Leaks show only in a daemon that has lived through faults, so a round's last part spares it.
_RESTARTING_PART = 0.8


@dataclass(frozen=True, slots=True)
class WorkerPlan:
    name: str
    queue: QueuePlan
    produces: bool
    over_tcp: bool
    collects: bool = False
    """It takes forwarded items or dead letters, and only by lease, which excuses no loss."""


@dataclass(frozen=True, slots=True)
class FaultPlan:
    at: float
    kind: str
    target: str
    seconds: float
    cue: str | None = None
    """It waits for this worker's next record. The narrow windows lie at a call's two ends."""


@dataclass(frozen=True, slots=True)
class RoundPlan:
    seed: str
    queues: Sequence[QueuePlan]
    workers: Sequence[WorkerPlan]
    faults: Sequence[FaultPlan]


def faults_in(seconds: float) -> int:
    return math.ceil(seconds * _FAULTS_PER_SECOND)


def plan_rounds(seed: int, faults: int) -> Iterator[RoundPlan]:
    """Every second round has no restart, so that nothing excuses the loss of items in memory."""
    rounds = max(2, math.ceil(faults / _FAULTS_PER_ROUND))
    for number in range(rounds):
        name = f"{seed}/{number}"
        rng = random.Random(name)
        queues = _plan_queues(rng)
        workers = [worker for queue in queues for worker in _plan_workers(rng, queue, queues)]
        count = len(range(number, faults, rounds))
        yield RoundPlan(name, queues, workers, _plan_faults(rng, workers, count, number % 2 == 0))


def _plan_queues(rng: random.Random) -> list[QueuePlan]:
    def capacity() -> int:
        return rng.choice((4, 32, 256))

    queues = [
        QueuePlan("fifo", False, capacity(), sole_consumer=True),
        QueuePlan("fifo-durable", True, capacity(), sole_consumer=True),
        QueuePlan("ranked", rng.random() < 0.5, capacity(), ranked=True, sole_consumer=True),
    ]
    for name, durable in (("jobs", False), ("jobs-durable", True)):
        results_durable = durable if rng.random() < 0.75 else not durable
        queues += [
            QueuePlan(name, durable, capacity(), max_attempts=3, forward_to=f"{name}.results"),
            QueuePlan(f"{name}.results", results_durable, capacity()),
            QueuePlan(f"{name}.dead", durable, dead_letters_of=name),
        ]
    return queues


def _plan_workers(
    rng: random.Random, queue: QueuePlan, queues: Sequence[QueuePlan]
) -> list[WorkerPlan]:
    tcp = rng.random() < 0.5
    if queue.dead_letters_of or any(other.forward_to == queue.name for other in queues):
        return [WorkerPlan(f"{queue.name}:collector", queue, False, tcp, collects=True)]
    roles = ["producer", "consumer", "producer" if queue.sole_consumer else "consumer"]
    transports = [tcp, rng.random() < 0.5]
    transports.append(not transports[roles.index(roles[2])])
    return [
        WorkerPlan(f"{queue.name}:{role}{number}", queue, role == "producer", transports[number])
        for number, role in enumerate(roles)
    ]


def _plan_faults(
    rng: random.Random, workers: Sequence[WorkerPlan], count: int, restarts: bool
) -> list[FaultPlan]:
    faults: list[FaultPlan] = []
    restart_kinds = itertools.cycle(("kill", "kill", "terminate", "kill"))
    on_disk = [each.name for each in workers if each.queue.durable or each.collects]
    at = 0.5
    while len(faults) < count:
        due = len(faults) % _FAULTS_PER_RESTART == _FAULTS_PER_RESTART // 2
        if restarts and due and len(faults) < count * _RESTARTING_PART:
            faults.append(FaultPlan(at, next(restart_kinds), DAEMON, 0, rng.choice(on_disk)))
            at += _RESTART_SECONDS
        elif not clashes(fault := _draw_fault(rng, workers, at), faults):
            faults.append(fault)
            at += rng.uniform(0, 2 * _MEAN_GAP)
    return faults


def _draw_fault(rng: random.Random, workers: Sequence[WorkerPlan], at: float) -> FaultPlan:
    if rng.random() < _DAEMON_FREEZE_SHARE:
        return FaultPlan(at, "freeze", DAEMON, draw_pause(rng, long_share=0.15))
    [kind] = rng.choices(list(_CLIENT_FAULTS), list(_CLIENT_FAULTS.values()))
    targets = [worker for worker in workers if worker.over_tcp or kind not in ("cut", "stall")]
    seconds = 0.0
    if kind in ("freeze", "stall"):
        seconds = draw_pause(rng, long_share=0.25)
    elif kind == "cut":
        seconds = rng.uniform(0, 0.05)  # It swallows bytes for this long first.
    target = rng.choice(targets).name
    return FaultPlan(at, kind, target, seconds, target if rng.random() < 0.6 else None)


def draw_pause(rng: random.Random, long_share: float) -> float:
    """A long pause outlasts the keep-alive, so that one side gives the other up."""
    return KEEP_ALIVE * 1.5 if rng.random() < long_share else rng.uniform(0.02, 0.6)


def clashes(fault: FaultPlan, earlier: Sequence[FaultPlan]) -> bool:
    """A target is paused by one fault at a time, but may be killed or signalled meanwhile."""
    return fault.seconds > 0 and any(
        other.target == fault.target and other.at + other.seconds >= fault.at for other in earlier
    )
