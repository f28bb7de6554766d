"""Messages about pipes."""

import math
from typing import TYPE_CHECKING, Any

from execsvc.checks import check_count, check_name, check_reason
from execsvc.cluster.view import check_worker_name
from execsvc.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc.queues.entries import Tags
from execsvc_server.memory.payload import Payload
from execsvc_server.net.access import STOPPING
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.pipes.route import RemoteQueue, Route, Target
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import DECIDED, Steps

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon


@handles_call("pipe.open")
def open_pipe(
    call: Call,
    name: str,
    source_id: int,
    model: str | None,
    version: int | None,
    sink_id: int,
    keep: tuple[Any, ...] | None,
    errors_id: int | None,
    is_function: bool | None,
    sink_worker: str | None,
    errors_worker: str | None,
    model_worker: str | None,
) -> None:
    daemon = call.connection.daemon
    check_name("pipe", name)
    if model is None or is_function or model_worker == daemon.cluster.name:
        model_worker = None

    def steps() -> Steps[None]:
        if model_worker is not None:
            link = yield from daemon.cluster.link_to(check_worker_name(model_worker))
            yield from link.ask("model.stats", model, None)
        elif model is not None and is_function:
            daemon.functions.library.find(model)
        elif model is not None:
            daemon.models.find(model)
        sink = yield from _target(daemon, sink_worker, sink_id)
        errors = (
            None if errors_id is None else (yield from _target(daemon, errors_worker, errors_id))
        )
        source, runs_function = daemon.queues.find(source_id), bool(is_function and model)
        route = Route(source, model, version, sink, keep or (), errors, runs_function, model_worker)
        _check_room(daemon, name)
        pipe = daemon.pipes.open(name, route)
        yield DECIDED
        # So that, once this is answered, another pipe's end does not close the sink.
        if isinstance(sink, RemoteQueue):
            yield pipe.outlets[sink].tried
        yield from source.committed()

    call.run("opening a pipe", steps())


def _target(daemon: "Daemon", worker: str | None, id: int) -> Steps[Target]:
    if worker is None or worker == daemon.cluster.name:
        return daemon.queues.find(id)
    link = yield from daemon.cluster.link_to(check_worker_name(worker))
    try:
        return RemoteQueue.from_fields(worker, (yield from link.ask("queue.describe", id)))
    except NotFoundError as error:
        raise NotFoundError(f"on worker {worker!r}, {error}") from None


def _check_room(daemon: "Daemon", name: str) -> None:
    if daemon.stopping:
        raise STOPPING.copy()
    running, limit = daemon.pipes.names(), daemon.settings.max_queues
    if len(running) >= limit and name not in running:
        raise ResourceExhaustedError(
            f"pipe {name!r:.80} is refused: the daemon has {len(running)} pipes, and max_queues, "
            f"which bounds them too, is {limit}; cancel pipes, or raise max_queues"
        )


@handles_call("pipe.list")
def list_pipes(call: Call) -> None:
    call.answer(call.connection.daemon.pipes.names())


@handles_call("pipe.stats")
def pipe_stats(call: Call, name: str) -> None:
    call.answer(call.connection.daemon.pipes.find(name).stats())


@handles_call("pipe.wait")
def wait_for_pipe(call: Call, name: str) -> None:
    steps = call.connection.daemon.pipes.find(name).wait()
    call.run(f"waiting for pipe {name!r:.80}", steps, on=("pipe", name), expendable=True)


@handles_call("pipe.cancel")
def cancel_pipe(call: Call, name: str) -> None:
    pipes = call.connection.daemon.pipes
    call.run(f"cancelling pipe {name!r:.80}", pipes.cancel(pipes.find(name)))


@handles_call("queue.describe")
def describe_queue(call: Call, id: int) -> None:
    queue = call.connection.daemon.queues.find(id)
    call.answer({"id": queue.id, "settings": queue.settings.as_dict()})


@handles_call("pipe.settle")
def settle(call: Call, queue: int, lane: int, pipe: str, is_sink: bool, batch: int) -> None:
    daemon = call.connection.daemon
    worker, _, name = pipe.partition("/")
    check_worker_name(worker)
    check_name("pipe", name)
    check_count("batch", batch, least=0)
    steps = daemon.pipes.inlets.settle(daemon.queues.find(queue), lane, pipe, is_sink, batch)
    call.run("settling a batch", steps)


@handles("pipe.put")
def put(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    queue_id: int,
    lane: int,
    batch: int,
    items: tuple[Any, ...],
) -> None:
    daemon, what = connection.daemon, "a batch from another worker's pipe"
    try:
        call = Call(connection, id, timeout, token)
        queue = daemon.queues.find(queue_id)
        if daemon.stopping:
            raise STOPPING.copy()
        connection.check_room(what)
        payloads = [_received(connection, queue, item) for item in items]
    except Error as error:
        for item in items:
            if isinstance(item, tuple) and len(item) > 1:
                connection.bodies.discard(item[1])
        if isinstance(error, ResourceExhaustedError):  # Unlike a full disk, this passes.
            raise UnavailableError(f"worker {daemon.cluster.name!r} has no room: {error}") from None
        raise
    for payload in payloads:
        queue.settings.check_item(payload.layout, payload.nbytes)
    call.run(what, daemon.pipes.inlets.put(queue, lane, batch, payloads), on=queue.subject)


def _received(connection: Connection, queue: HostedQueue, item: Any) -> Payload:
    match item:
        case (
            bytes(layout),
            bytes() | int() as body,
            id,
            None | int() | float() as priority,
            error,
        ):
            payload = connection.bodies.receive_item(layout, body)
        case _:
            raise InvalidArgumentError(
                f"an item is [layout, body, id, priority, error], not {item!r:.80}"
            )
    if priority is not None and math.isnan(priority):
        raise InvalidArgumentError("priority must be a number, not nan")
    if not (id is priority is error is None):
        payload.tags = Tags(queue.settings.check_id(id), priority)
        payload.tags.error = check_reason(error)
    return payload


@handles_call("pipe.leave")
def leave(call: Call, queue_id: int, lane: int, closes: bool, error: str | None) -> None:
    pipes, queue = call.connection.daemon.pipes, call.connection.daemon.queues.find(queue_id)
    reason = check_reason(error)

    def steps() -> Steps[None]:
        yield from pipes.inlets.leave(queue, lane)
        if closes:
            pipes.close_sink(queue, reason)
        yield from queue.committed()

    call.run("ending another worker's pipe", steps())
