"""What happened in one round, as plain values. All processes share one monotonic clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

DAEMON = "daemon"
KEEP_ALIVE = 1.5

# Outcomes. Any other is the name of the error that the call raised.
OK = "ok"
INTERRUPTED = "KeyboardInterrupt"
KILLED = "killed"
HUNG = "hung"

ENQUEUES = frozenset({"enqueue", "enqueue_batch"})
PUTS = frozenset({"put", "reserve"})
DEQUEUES = frozenset({"dequeue", "dequeue_batch", "get"})
LEASES = frozenset({"lease", "lease_batch"})
ACKS = frozenset({"ack", "forward"})


@dataclass(frozen=True, slots=True)
class QueuePlan:
    name: str
    durable: bool = False
    capacity: int = 32
    ranked: bool = False
    sole_consumer: bool = False
    """Order shows only where one consumer takes everything."""
    max_attempts: int | None = None
    forward_to: str | None = None
    dead_letters_of: str | None = None


@dataclass(slots=True, repr=False)
class Call:
    worker: str
    op: str
    queue: str
    start: float
    end: float = math.inf
    outcome: str = HUNG
    keys: Sequence[int] = ()
    """The items that it offered, received or settled."""
    session: int | None = None
    timeout: float | None = None
    most: int = 1
    """How many items a take asked for."""
    attempts: Sequence[int] = ()
    seconds: float | None = None
    """A lease's ttl, or a nack's delay."""
    result: int | None = None
    """The item that a forward sends on."""
    enqueued: int | None = None
    outcome_unknown: bool = False
    torn: Sequence[int] = ()
    message: str = ""
    name: str = ""
    """In a cluster, the key, barrier or channel that it is about."""
    needs: Sequence[str] = ()
    """The daemons and routes whose outage must end it."""
    version: int | None = None
    members: str = ""
    """With `version`, the view of the cluster that it got."""

    @property
    def in_doubt(self) -> bool:
        """Whether the caller cannot know if it took effect."""
        return self.outcome_unknown or self.outcome in (INTERRUPTED, KILLED, HUNG)

    def __repr__(self) -> str:
        blank = Call(self.worker, self.op, self.queue, self.start, self.end, self.outcome)
        details = "".join(
            f" {name}={value!r:.200}"
            for name in self.__slots__
            if (value := getattr(self, name)) != getattr(blank, name) and value != []
        )
        return f"{self.start:.4f}-{self.end:.4f} {self.worker} {self.op}: {self.outcome}{details}"


@dataclass(frozen=True, slots=True, repr=False)
class Fault:
    kind: str
    target: str
    start: float
    end: float

    def __repr__(self) -> str:
        return f"{self.start:.4f}-{self.end:.4f} FAULT {self.kind} {self.target}"


@dataclass(frozen=True, slots=True)
class History:
    queues: Mapping[str, QueuePlan]
    calls: Sequence[Call]
    """In order of their start."""
    faults: Sequence[Fault] = ()
    over_tcp: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Violation:
    rule: str
    what: str
    records: Sequence[Call] = ()
