"""Messages about the handles and streams that a client has on other workers."""

from typing import Any

from execsvc.cluster.view import check_worker_name
from execsvc.errors import Error, InvalidArgumentError, error_to_wire
from execsvc_server.cluster import crossings
from execsvc_server.cluster.crossings import Elsewhere
from execsvc_server.devices.leaving import wait_for_item
from execsvc_server.memory.payload import Payload
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps, as_error, spawn
from execsvc_server.streams.stream import Stream
from execsvc_server.streams.values import Value


@handles_call("handle.import")
def import_handle(
    call: Call, output: int, worker: str, incarnation: int, key: int, handle: int
) -> None:
    connection, value = call.connection, Value(None)
    source = Elsewhere(check_worker_name(worker), incarnation, key, handle)
    if output in connection.handles:
        raise InvalidArgumentError(f"handle {output} is already in use")
    try:
        connection.handle_room.make_room(range(output, output + 1))
    except Error as refusal:
        connection.handle_room.note_refused(range(output, output + 1), as_error(refusal))
        raise
    connection.handles[output] = value

    def steps() -> "Steps[None]":
        try:
            value.fill(*(yield from crossings.pull(connection, source)))
        except Exception as failure:
            value.fail(as_error(failure))
            raise
        value.set()

    try:
        call.run(f"copying a handle of worker {worker!r}", steps(), on=("cluster", "import"))
    except Error as refusal:
        value.fail(as_error(refusal))
        raise


@handles_call("handle.pull")
def pull_handle(call: Call, key: int, handle: int) -> None:
    connection = call.connection

    def packed() -> "Steps[Payload]":
        value = yield from crossings.value_of(connection.daemon, key, handle)
        return (yield from call.pack((yield from wait_for_item(value, connection.threads))))

    what = "waiting for a result that another worker needs"
    call.run(what, packed(), call.answer_with_item, on=("cluster", "pull"))


@handles("stream.follow")
def follow(
    connection: Connection, id: int, worker: str, incarnation: int, key: int, other: int
) -> None:
    stream = connection.find(id, Stream)
    source = Elsewhere(check_worker_name(worker), incarnation, key, other)
    stream.follow(worker, lambda: spawn(crossings.follow(connection.daemon, stream, source)))


@handles_call("stream.watch")
def watch(call: Call, key: int, stream: int, seen: int) -> None:
    def steps() -> Steps[tuple[Any, ...] | None]:
        group = (yield from crossings.stream_of(call.connection.daemon, key, stream)).group()
        failure = yield from group.failure_after(seen)
        return failure and (failure.number, failure.node, error_to_wire(failure.error))

    # With no subject, since it waits for as long as all is well.
    call.connection.check_room("watching a stream")
    call.run("watching a stream", steps(), expendable=True)
