"""What a snapshot holds. It is plain data, which msgpack and JSON both carry.

Any text in it may be a user's. Over the native protocol, each list arrives as a tuple. Totals
only grow, so a viewer gets a rate from two snapshots with the same `incarnation`, and their
`uptime`.
"""

from collections.abc import Sequence
from typing import Literal, TypedDict

Kind = Literal[
    "queue",
    "cell",
    "model",
    "pipe",
    "stream",
    "client",
    "daemon",
    "key",
    "barrier",
    "worker",
    "cluster",
]

Cause = Literal[
    "full",
    "full_unread",
    "empty",
    "empty_unwritten",
    "leased",
    "delayed",
    "batch",
    "undrained",
    "disk",
    "missing",
    "unset",
    "loading",
    "model_busy",
    "other_stream",
    "computing",
    "not_reading",
    "memory",
    "busy",
    "absent",
    "unsent",
    "mismatched",
    "peer",
    "no_leader",
]


FOR_WORK: set[Cause] = {"empty", "empty_unwritten", "unset", "batch", "delayed"}
ON_PROGRESS: set[Cause] = {"computing", "loading", "other_stream", "busy", "leased", "unsent"}
"""However long these last, the work may simply be long."""


class Wait(TypedDict):
    """One process, or pipe, that waits. Its like waits for one thing share a row."""

    client: int | None
    """Its `number`. None for a pipe."""
    pid: int | None
    who: str
    """Such as "train.py (pid 412)" or "pipe 'embed'"."""
    what: str
    """Such as "dequeue on queue 'frames'"."""
    kind: Kind
    name: str
    """With `kind`, the thing that it waits on."""
    seconds: float
    """Of the longest of them."""
    count: int
    cause: Cause
    reason: str
    """In plain words, such as "the queue is full (64 of 64 items), and nobody reads it"."""


class Holding(TypedDict):
    """Items that have left a queue, and would return to it if their holder died."""

    client: int | None
    pid: int | None
    who: str
    queue: str
    how: Literal["leased", "prefetched", "unacknowledged", "piped"]
    items: int
    seconds: float


class QueueRow(TypedDict):
    name: str
    size: int
    capacity: int | None
    bytes: int
    max_bytes: int | None
    """None if there is no limit."""
    leased: int
    delayed: int
    enqueued: int
    dequeued: int
    lost: int
    """Dropped, expired, dead-lettered or damaged. These three are totals."""
    writers: int
    readers: int
    """Open sessions and pipes."""
    waiting_enqueues: int
    waiting_dequeues: int
    closed: bool
    durable: bool


class StreamRow(TypedDict):
    client: int
    pid: int | None
    who: str
    id: int
    """Unique within its client."""
    unfinished: int
    finished: int
    """A total."""
    head: str | None
    """The first unfinished node, such as "matmul" or "dequeue on queue 'frames'"."""
    reason: str | None
    """What that node waits for."""
    seconds: float | None
    error: str | None


class ModelRow(TypedDict):
    name: str
    state: str
    error: str | None
    version: int | None
    instances: int
    running: int
    waiting: int
    generating: int
    requests: int
    successes: int
    failures: int
    rows: int
    batches: int
    queue_seconds: float
    run_seconds: float
    restarts: int
    """From `requests` on, totals of the version that is served."""


class PipeRow(TypedDict):
    name: str
    state: str
    error: str | None
    source: str
    through: str | None
    sink: str
    in_flight: int
    forwarded: int
    failed: int
    """These two are totals."""
    reason: str | None
    """What holds it up."""


class CellRow(TypedDict):
    name: str
    version: int
    bytes: int


class ClientRow(TypedDict):
    number: int
    who: str
    pid: int | None
    program: str | None
    host: str | None
    front: str
    seconds: float
    """Since it connected."""
    gone: bool
    """It has left, but what it put or mapped still takes memory."""
    memory: int
    shared_memory: int
    handles: int
    streams: int
    leases: int
    """Items that it holds, in any of the ways of `Holding`."""
    waits: int
    unsent_bytes: int


class ClusterFacts(TypedDict):
    name: str | None
    """None for a daemon that is in no cluster."""
    leader: str | None
    """None until it has joined."""
    connected: bool
    """Whether it is the leader, or has a link to it."""
    version: int
    """Of its view."""


class WorkerRow(TypedDict):
    name: str
    address: str
    incarnation: str
    """In digits, since it is too large for JavaScript."""
    state: str
    """Is "alive" or "lost". With no link to the leader: "joining", "unreachable" or "unknown"."""
    leads: bool
    here: bool


class UnclaimedRow(TypedDict):
    """Tensors that were sent to this daemon, and that nobody has received."""

    sender: str
    key: str
    step: int | None
    tensors: int
    bytes: int
    """As counted against max_rendezvous_bytes."""


class Use(TypedDict):
    used: int
    limit: int


class Limit(Use):
    setting: str
    """Such as "max_queues"."""


class Consumer(TypedDict):
    who: str
    gone: bool
    used: int


class Refusal(Limit):
    """A limit that has refused calls. If it is one for each client, `used` is the greediest's."""

    count: int
    """A total."""
    recent: bool
    """Whether snapshots show that the total grew within the last 10 s."""
    consumers: Sequence[Consumer]
    """The few that use most."""


class Totals(TypedDict):
    """Over everything, whether or not it has a row."""

    queues: int
    items: int
    bytes: int
    enqueued: int
    dequeued: int
    """These two fall when a queue is deleted."""
    streams: int
    nodes: int
    """Unfinished ones."""
    handles: int
    clients: int
    waits: int
    messages: int
    gone_memory: int
    gone_shared_memory: int
    """Still held for clients that have gone."""


class Snapshot(TypedDict):
    version: str
    pid: int
    incarnation: int
    """Changes with a restart. Small enough for JavaScript."""
    time: float
    """Seconds since the epoch."""
    uptime: float
    stopping: bool
    memory: Use
    shared_memory: Use
    """Its limit is 0 if there is none to be had."""
    limits: Sequence[Limit]
    refusals: Sequence[Refusal]
    totals: Totals
    cluster: ClusterFacts
    waits: Sequence[Wait]
    """Longest first. If not all fit, those for work are the first to be left out."""
    holdings: Sequence[Holding]
    """Oldest first."""
    queues: Sequence[QueueRow]
    """Busiest first, as are the streams, models and pipes."""
    streams: Sequence[StreamRow]
    models: Sequence[ModelRow]
    pipes: Sequence[PipeRow]
    cells: Sequence[CellRow]
    clients: Sequence[ClientRow]
    """Those with most memory first, as are the cells."""
    workers: Sequence[WorkerRow]
    """The lost ones first, then the leader and this one."""
    unclaimed: Sequence[UnclaimedRow]
    """Most bytes first."""
    left_out: dict[str, int]
    """For each list from `waits` on, how many rows did not fit."""
