"""Messages about queues and their sessions."""

from typing import Any

from execsvc.checks import check_count, check_name, check_reason
from execsvc.errors import Error
from execsvc.queues.entries import ItemId, Rank
from execsvc.queues.settings import BatchRule, check_settings
from execsvc.wire.limits import MAX_COUNT, MAX_PEEKED_ITEMS, MAX_WINDOW_ITEMS
from execsvc_server.memory.payload import Payload
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.long_answers import answer_with_names
from execsvc_server.net.router import handles, handles_call
from execsvc_server.queues import calls, moves
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.leases import describe_item
from execsvc_server.queues.reader import Reader
from execsvc_server.queues.takes import Take
from execsvc_server.queues.writer import Writer
from execsvc_server.runtime.jobs import Steps


def _queue(call: Call, id: int) -> HostedQueue:
    return call.connection.daemon.queues.find(id)


@handles_call("queue.open")
def open_queue(call: Call, name: str, create: bool, settings: dict[str, Any] | None) -> None:
    queues = call.connection.daemon.queues
    name, asked = check_name("queue", name), check_settings(settings or {})
    if create and name not in queues.directory.by_name:
        queues.create(name, asked, call.connection, call.connection.client.queues)

    def describe() -> Steps[dict[str, Any]]:
        queue = yield from queues.directory.wait_for(name, wait=call.timeout is not None)
        queue.settings.check_matches(asked)
        yield from queue.created()
        return {"id": queue.id, "settings": queue.settings.as_dict()}

    call.run("opening a queue", describe(), on=("queue", name))


@handles_call("queue.list")
def list_queues(call: Call) -> None:
    answer_with_names(call, sorted(call.connection.daemon.queues.directory.by_name))


@handles_call("queue.stats")
def queue_stats(call: Call, queue: int) -> None:
    call.answer(_queue(call, queue).core.stats())


@handles_call("queue.close")
def close_queue(call: Call, queue_id: int, cancel_pending: bool | None, error: str | None) -> None:
    queue = _queue(call, queue_id)
    queue.perform(queue.core.close(bool(cancel_pending), check_reason(error)))
    call.run("closing a queue", queue.committed())


@handles_call("queue.delete")
def delete_queue(call: Call, queue_id: int) -> None:
    queue = _queue(call, queue_id)
    call.connection.daemon.queues.delete(queue)
    call.run("deleting a queue", queue.committed())


@handles_call("queue.commit")
def commit(call: Call, queue_id: int) -> None:
    # Even if it was deleted meanwhile: the item that the caller took is then gone all the same.
    journal = call.connection.daemon.queues.journal
    if journal is None:
        call.answer()
    else:
        call.run("the commit", journal.committed())


@handles_call("queue.join")
def join(call: Call, queue_id: int) -> None:
    queue = _queue(call, queue_id)
    call.run(f"join on queue {queue.settings.name!r}", calls.join(queue), on=queue.subject)


@handles_call("queue.peek")
def peek(call: Call, queue_id: int, count: int) -> None:
    steps = calls.peek(_queue(call, queue_id), check_count("n", count, most=MAX_PEEKED_ITEMS))
    call.run("peek", steps, lambda payloads: call.answer_with_items(payloads, describe_item))


@handles_call("queue.redrive")
def redrive(call: Call, queue_id: int, to: int | None, count: int | None) -> None:
    source = _queue(call, queue_id)
    target = call.connection.daemon.queues.source_of(source) if to is None else _queue(call, to)
    count = MAX_COUNT if count is None else check_count("n", count)
    steps = moves.redrive(source, target, count)
    call.run(f"redrive to queue {target.settings.name!r}", steps, on=target.subject)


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
    ids: tuple[Any, ...] | None,
    priorities: tuple[Any, ...] | None,
) -> None:
    try:
        # The body comes first, so that its slot or transfer is freed whatever else is wrong.
        if count is None:
            payloads = [connection.bodies.receive_item(layout, body)]
        else:
            payloads = connection.bodies.receive_rows(layout, body, count)
        call = Call(connection, id, timeout, token)
        queue = _queue(call, queue_id)
        is_plain = count is None and ids is None and priorities is None
        what = f"enqueue on queue {queue.settings.name!r}"
        if is_plain and _enqueue_at_once(call, what, queue, payloads[0]):
            return
        if ids is not None or priorities is not None:
            calls.tag_rows(queue.settings, payloads, ids, priorities)
        if ids is not None:
            queue.make_room_for_ids(len(ids), connection.client.memory)
        call.run(what, calls.enqueue(queue, payloads), on=queue.subject)
    except Error as error:
        error.enqueued = 0
        raise


def _enqueue_at_once(call: Call, what: str, queue: HostedQueue, payload: Payload) -> bool:
    """Most calls need not wait, and so need no job."""
    queue.settings.check_item(payload.layout, payload.nbytes)
    call.connection.check_room(what)
    call.connection.check_unused(call.id)
    if (moves := queue.core.put_at_once(payload)) is None:
        return False
    queue.perform(moves)
    call.answer()
    return True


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

    what = f"dequeue on queue {queue.settings.name!r}"
    if batch is None and queue.core.store.count:
        call.connection.check_room(what)
        call.connection.check_unused(call.id)
        if (moves := queue.core.take_at_once(consumer)) is not None:
            deliver(None)
            queue.perform(moves)
            return
    call.run(what, consumer.wait(), deliver, queue.subject)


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
    connection.check_room("a reader")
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
    connection.check_unused(id)
    connection.check_room("a writer")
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


@handles("put.tagged")
def put_tagged(
    connection: Connection,
    id: int,
    layout: bytes,
    body: WireBody,
    item_id: ItemId | None,
    priority: Rank | None,
) -> None:
    payload = connection.bodies.receive_item(layout, body)
    writer = connection.find(id, Writer)
    payload.tags = writer.queue.settings.tags_for(item_id, priority)
    writer.put_tagged(payload)


@handles_call("writer.finish")
def finish_writer(call: Call, writer: int) -> None:
    session = call.connection.find(writer, Writer)
    call.run("closing the writer", session.finish(), on=session.queue.subject, concludes=True)


@handles_call("writer.flush")
def flush_writer(call: Call, writer: int, upto: int) -> None:
    session = call.connection.find(writer, Writer)
    call.run("the writer's flush", session.flush(upto), on=session.queue.subject, concludes=True)


@handles_call("writer.withdraw")
def withdraw_writer(call: Call, writer: int) -> None:
    call.run("withdrawing puts", call.connection.find(writer, Writer).withdraw())
