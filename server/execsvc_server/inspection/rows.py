"""Turns the daemon's objects into a snapshot's rows."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from execsvc.wire.limits import MAX_COUNT
from execsvc_server.inspection.reasons import Reasons
from execsvc_server.inspection.shapes import ClientRow, ModelRow, PipeRow, QueueRow, StreamRow, Wait
from execsvc_server.inspection.sightings import Actor, QueueUse, Waiting, actor_of, age
from execsvc_server.limits.clients import Client
from execsvc_server.models.model import Model
from execsvc_server.pipes.pipe import Pipe
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.streams.executor import Executor
from execsvc_server.streams.purposes import describe_node

_LOSSES = ("dropped", "expired", "dead_lettered", "damaged")


def wait_row(waiting: Waiting) -> Wait:
    cause, reason = waiting.explain()
    return Wait(
        client=waiting.actor.number,
        pid=waiting.actor.pid,
        who=waiting.actor.who,
        what=waiting.what,
        kind=waiting.kind,
        name=waiting.name,
        seconds=age(waiting.since),
        count=waiting.count,
        cause=cause,
        reason=reason,
    )


def queue_row(queue: HostedQueue, use: QueueUse) -> QueueRow:
    stats, settings = queue.core.stats(), queue.settings
    row: QueueRow = _fields_of(
        QueueRow,
        stats,
        name=settings.name,
        capacity=_limit(settings.capacity),
        max_bytes=_limit(settings.max_bytes),
        lost=sum(stats[loss] for loss in _LOSSES),
        writers=use.writers.sessions,
        readers=use.readers.sessions,
    )
    return row


def stream_row(reasons: Reasons, actor: Actor, id: int, executor: Executor) -> StreamRow:
    assert actor.number is not None
    held_up, poison = executor.is_held_up, executor.poison
    return StreamRow(
        client=actor.number,
        pid=actor.pid,
        who=actor.who,
        id=id,
        unfinished=len(executor.nodes),
        finished=executor.finished,
        head=describe_node(executor.nodes[0]) if executor.nodes else None,
        reason=reasons.stream(executor).text if held_up else None,
        seconds=age(executor.since) if held_up else None,
        error=None if poison is None else str(poison.error),
    )


def model_row(model: Model) -> ModelRow:
    row: ModelRow = _fields_of(ModelRow, model.stats(), name=model.name)
    return row


def pipe_row(reasons: Reasons, pipe: Pipe, model: Model | None) -> PipeRow:
    reason = reasons.pipe(pipe, model).text if pipe.state == "running" else None
    row: PipeRow = _fields_of(PipeRow, pipe.stats(), name=pipe.name, reason=reason)
    return row


def client_row(client: Client, counts: Counter[str], gone: bool) -> ClientRow:
    return ClientRow(
        number=client.number,
        who=actor_of(client).who,
        pid=client.pid,
        program=client.program,
        host=client.host,
        front=client.front,
        seconds=age(client.since),
        gone=gone,
        memory=client.memory.used,
        shared_memory=shared_memory_of(client),
        handles=counts["handles"],
        streams=counts["streams"],
        leases=counts["leases"],
        waits=counts["waits"],
        unsent_bytes=counts["unsent"],
    )


def shared_memory_of(client: Client) -> int:
    """What it has written, and what its arrays pin."""
    return client.shared.used + client.kept.used


def _limit(limit: int) -> int | None:
    return None if limit >= MAX_COUNT else limit


def _fields_of(shape: type, stats: Mapping[str, Any], **own: object) -> Any:
    return {key: own[key] if key in own else stats[key] for key in shape.__annotations__}
