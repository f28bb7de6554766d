"""Messages about queues and their sessions."""

from typing import Any

from execsvc.checks import check_count, check_name
from execsvc.errors import Error
from execsvc.queues.settings import BatchRule, QueueSettings
from execsvc.wire.limits import MAX_WINDOW_ITEMS
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.queues import calls
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.reader import Reader
from execsvc_server.queues.takes import Take
from execsvc_server.queues.writer import Writer
from execsvc_server.runtime.jobs import Steps


def _queue(call: Call, id: int) -> HostedQueue:
    return call.connection.daemon.queues.find(id)


@handles_call("queue.open")
def open_queue(
    call: Call,
    name: str,
    create: bool,
    capacity: int | None,
    max_bytes: int | None,
    spec: bytes | None,
) -> None:
    queues = call.connection.daemon.queues
    given = {"capacity": capacity, "max_bytes": max_bytes, "spec": spec}
    asked: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    settings = QueueSettings(check_name("queue", name), **asked)
    if create and name not in queues.directory.by_name:
        queues.create(settings)

    def describe() -> Steps[dict[str, Any]]:
        queue = yield from queues.directory.wait_for(name, wait=call.timeout is not None)
        queue.settings.check_matches(asked)
        return {"id": queue.id, "name": name} | {key: getattr(queue.settings, key) for key in given}

    call.run("opening a queue", describe())


@handles_call("queue.list")
def list_queues(call: Call) -> None:
    call.answer(sorted(call.connection.daemon.queues.directory.by_name))


@handles_call("queue.stats")
def queue_stats(call: Call, queue: int) -> None:
    call.answer(_queue(call, queue).core.stats())


@handles_call("queue.close")
def close_queue(call: Call, queue_id: int, cancel_pending: bool | None, error: str | None) -> None:
    queue = _queue(call, queue_id)
    queue.perform(queue.core.close(bool(cancel_pending), error))
    call.answer()


@handles_call("queue.delete")
def delete_queue(call: Call, queue: int) -> None:
    call.connection.daemon.queues.delete(_queue(call, queue))
    call.answer()


@handles("enqueue")
def enqueue(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    queue_id: int,
    layout: bytes,
    body: WireBody,
    count: int | None,
) -> None:
    try:
        # The body comes first, so that its slot or transfer is freed whatever else is wrong.
        if count is None:
            payloads = [connection.bodies.receive_item(layout, body)]
        else:
            payloads = connection.bodies.receive(layout, body).rows(count, connection.daemon.budget)
        call = Call(connection, id, timeout, token)
        queue = _queue(call, queue_id)
    except Error as error:
        error.enqueued = 0
        raise
    call.run(f"enqueue on queue {queue.settings.name!r}", calls.enqueue(queue, payloads))


@handles_call("dequeue")
def dequeue(
    call: Call, queue_id: int, count: int | None, within: float | None, exact: bool | None
) -> None:
    batch = None if count is None else BatchRule.checked(count, within, exact)
    queue = _queue(call, queue_id)
    consumer = calls.Dequeuer(queue, batch)

    def deliver(_: None) -> None:
        take = Take(call.connection, call.id, queue, consumer)
        call.connection.add(call.id, take)
        take.delivery.send(consumer.leases, last=True)

    call.run(f"dequeue on queue {queue.settings.name!r}", consumer.wait(), deliver)


@handles("ack")
def ack(connection: Connection, id: int, count: int) -> None:
    connection.find(id, Take).ack(count)


@handles("give_back")
def give_back(connection: Connection, id: int, kept: int) -> None:
    # The call may still be waiting, or may have failed while this message was on its way.
    if isinstance(take := connection.parties.get(id), Take):
        take.give_back(check_count("kept", kept, least=0))
    connection.end(id)


@handles("reader.open")
def open_reader(
    connection: Connection, id: int, queue_id: int, window_bytes: int, revocable: bool | None
) -> None:
    connection.check_unused(id)
    queue = connection.daemon.queues.find(queue_id)
    reader = Reader(
        connection, id, queue, check_count("window_bytes", window_bytes), bool(revocable)
    )
    connection.add(id, reader)
    connection.answer(("ok", id, reader.counter_body))


@handles("reader.want")
def want(connection: Connection, id: int, acked: int, upto: int) -> None:
    connection.find(id, Reader).want(acked, upto)


@handles("writer.open")
def open_writer(
    connection: Connection, id: int, queue_id: int, window: int, window_bytes: int
) -> None:
    window = check_count("window", window, most=MAX_WINDOW_ITEMS)
    window_bytes = check_count("window_bytes", window_bytes)
    queue = connection.daemon.queues.find(queue_id)
    connection.add(id, Writer(connection, id, queue, window, window_bytes))
    connection.answer(("ok", id, None))


@handles("put")
def put(connection: Connection, id: int, layout: bytes, body: WireBody | list[bytes]) -> None:
    if isinstance(body, list):
        try:
            connection.find(id, Writer).put(connection.bodies.receive_run(layout, body))
            connection.daemon.messages += len(body) - 1
        except Error:
            # Again one at a time, so that the puts ahead of the faulty one still go in.
            for each in body:
                put(connection, id, layout, each)
    else:
        payload = connection.bodies.receive_item(layout, body)
        connection.find(id, Writer).put([payload])


@handles_call("writer.flush")
def flush_writer(call: Call, writer: int, upto: int) -> None:
    call.run("the writer's flush", call.connection.find(writer, Writer).flush(upto))


@handles_call("writer.withdraw")
def withdraw_writer(call: Call, writer: int) -> None:
    call.answer(call.connection.find(writer, Writer).withdraw())
