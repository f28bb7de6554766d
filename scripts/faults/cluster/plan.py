"""All that the seed decides about a cluster's rounds."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from scripts.faults.cluster.layout import (
    DAEMONS,
    FIRST,
    LEADER,
    PIPED,
    ROUTES,
    SECOND,
    ActorPlan,
    actor,
    route_to,
    route_to_join,
)
from scripts.faults.history import KEEP_ALIVE, QueuePlan
from scripts.faults.plan import FaultPlan, RoundPlan, clashes, draw_pause
from scripts.faults.rules.answers import GRACE

OUTAGE_SECONDS = KEEP_ALIVE + GRACE + 0.5
"""A call that waits one out has overrun the keep-alive time by more than any load excuses."""

_FAULTS_PER_ROUND = 60
_FAULTS_PER_SECOND = 2
_FAULTS_PER_RESTART = 5
_RESTARTING_PART = 0.8
_RESTART_SECONDS = 0.6
_MEAN_GAP = 0.3
_FAULTS = {"cut": 35, "stall": 15, "delay": 15, "freeze": 15, "kill": 20}
_OUTAGES = (
    ("freeze", LEADER),
    ("stall", route_to(SECOND)),
    ("down", LEADER),
    ("freeze", SECOND),
    ("stall", route_to_join(FIRST)),
    ("down", SECOND),
)


def faults_in(seconds: float) -> int:
    return math.ceil(seconds * _FAULTS_PER_SECOND)


def plan_rounds(seed: int, faults: int) -> Iterator[RoundPlan]:
    """Each round's last fault is an outage, which comes once the cluster has recovered."""
    rounds = math.ceil(faults / _FAULTS_PER_ROUND)
    for number in range(rounds):
        name = f"{seed}/{number}"
        rng = random.Random(name)
        piped = QueuePlan(PIPED, True, rng.choice((4, 32)), sole_consumer=True)
        actors = _plan_actors(rng, piped)
        planned = _plan_faults(rng, actors, len(range(number, faults, rounds)) - 1)
        outage = FaultPlan(0, *_OUTAGES[(seed + number) % len(_OUTAGES)], OUTAGE_SECONDS)
        yield RoundPlan(name, [piped], actors, [*planned, outage])


def _plan_actors(rng: random.Random, piped: QueuePlan) -> list[ActorPlan]:
    def at(workload: str, role: str, *where: str) -> ActorPlan:
        return actor(QueuePlan(workload), role, *where)

    source, sink = rng.sample(DAEMONS, 2)
    actors = [at(role, role, home) for role in ("keys", "barrier", "view") for home in DAEMONS]
    for number, (sender, receiver) in enumerate(
        rng.sample([*itertools.permutations(DAEMONS, 2)], 2)
    ):
        actors.append(at(f"sends{number}", "sender", sender, receiver))
        actors.append(at(f"sends{number}", "receiver", receiver, sender))
    return [
        *actors,
        at("handles", "handles", *rng.sample(DAEMONS, 2)),
        at("tokens", "tokens", *rng.sample(DAEMONS, 2)),
        at("vigil", "getter", FIRST),
        at("vigil", "listener", FIRST, SECOND),
        actor(piped, "producer", source, sink),
        actor(piped, "consumer", sink, source),
    ]


def _plan_faults(rng: random.Random, actors: Sequence[ActorPlan], count: int) -> list[FaultPlan]:
    faults: list[FaultPlan] = []
    victims = itertools.cycle(rng.sample(DAEMONS, len(DAEMONS)))
    at = 0.2
    while len(faults) < count:
        if len(faults) % _FAULTS_PER_RESTART == 1 and len(faults) < count * _RESTARTING_PART:
            kind = "kill" if rng.random() < 0.8 else "terminate"
            faults.append(FaultPlan(at, kind, next(victims), 0, rng.choice(actors).name))
            at += _RESTART_SECONDS
        elif not clashes(fault := _draw_fault(rng, actors, at), faults):
            faults.append(fault)
            at += rng.uniform(0, 2 * _MEAN_GAP)
    return faults


def _draw_fault(rng: random.Random, actors: Sequence[ActorPlan], at: float) -> FaultPlan:
    [kind] = rng.choices(list(_FAULTS), list(_FAULTS.values()))
    if kind == "kill":
        # Those who watch the view are spared, since they remember the old incarnations.
        target = rng.choice([each.name for each in actors if each.role != "view"])
        return FaultPlan(at, kind, target, 0, target)
    if kind == "freeze":
        return FaultPlan(at, kind, rng.choice(DAEMONS), draw_pause(rng, long_share=0.3))
    route = rng.choice([route for routes in ROUTES.values() for route in routes])
    seconds = rng.uniform(0.01, 0.15) if kind == "cut" else draw_pause(rng, long_share=0.3)
    return FaultPlan(at, kind, route, seconds)
