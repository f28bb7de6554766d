"""The daemons, the routes between them, and who works where."""

from dataclasses import dataclass

from scripts.faults.history import QueuePlan
from scripts.faults.plan import WorkerPlan

LEADER, FIRST, SECOND = DAEMONS = ("leader", "worker-1", "worker-2")
PARTIES = tuple(f"barrier:{daemon}" for daemon in DAEMONS)

PIPED = "piped"
"""The name of the pipe, and of both its queues, which the queues' rules then judge as one."""
EMPTY = QueuePlan("empty", durable=True)
STEPS = (None, 1)


def route_to(daemon: str) -> str:
    """The address that it advertises."""
    return f"to-{daemon}"


def route_to_join(daemon: str) -> str:
    return f"{daemon}-to-leader"


ROUTES = {
    LEADER: (route_to(LEADER), route_to_join(FIRST), route_to_join(SECOND)),
    FIRST: (route_to(FIRST),),
    SECOND: (route_to(SECOND),),
}


@dataclass(frozen=True, slots=True)
class ActorPlan(WorkerPlan):
    """A client of the daemon `home`. Its `queue` names its workload."""

    role: str = ""
    home: str = LEADER
    peer: str = LEADER


def actor(queue: QueuePlan, role: str, home: str, peer: str = LEADER) -> ActorPlan:
    name = f"{queue.name}:{home}" if role == queue.name else f"{queue.name}:{role}@{home}"
    return ActorPlan(name, queue, role == "producer", False, role=role, home=home, peer=peer)
