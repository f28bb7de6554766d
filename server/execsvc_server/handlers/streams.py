"""Messages about streams and handles."""

from execsvc.checks import check_count
from execsvc.errors import Error, error_to_wire
from execsvc.items.arraytype import ArrayType
from execsvc.items.codec import encode
from execsvc.items.layout import pack_array_type
from execsvc.wire.limits import INLINE_BYTES, MAX_WINDOW_ITEMS
from execsvc_server.devices.leaving import wait_for_item
from execsvc_server.devices.places import Resident
from execsvc_server.memory.payload import Payload
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import only_item
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps
from execsvc_server.streams.arrivals import hand_over, has_arrived
from execsvc_server.streams.stream import Stream
from execsvc_server.streams.values import Value


@handles("stream.open")
def open_stream(
    connection: Connection, id: int, in_flight: int, in_flight_bytes: int, token: WireToken
) -> None:
    connection.check_unused(id)
    in_flight = check_count("in_flight", in_flight, most=MAX_WINDOW_ITEMS)
    in_flight_bytes = check_count("in_flight_bytes", in_flight_bytes)
    scope = connection.daemon.tokens.resolve(token)
    connection.add(id, Stream(connection, id, in_flight, in_flight_bytes, scope))


@handles("stream.join")
def join(connection: Connection, id: int, other: int) -> None:
    connection.find(id, Stream).join(connection.find(other, Stream))


@handles_call("stream.sync")
def sync(call: Call, stream: int, upto: int) -> None:
    # An answer, not an error, so that a node's deadline is never mistaken for this call's.
    def answer(failure: Error | None) -> None:
        call.answer(None if failure is None else error_to_wire(failure))

    executor = call.connection.find(stream, Stream).executor
    call.run("sync", executor.sync(upto), answer, ("stream", executor))


@handles("stream.cancel")
def cancel(connection: Connection, id: int, upto: int) -> None:
    connection.find(id, Stream).executor.cancel(upto)


@handles("stream.resume")
def resume(connection: Connection, id: int, reported: int, upto: int) -> None:
    connection.find(id, Stream).resume(reported, upto)


@handles("fetch")
def fetch(
    connection: Connection, id: int, timeout: float | None, token: WireToken, handle: int
) -> None:
    value = connection.value_of(handle)
    plain = value.happened and value.error is None and type(value.data) is not Resident
    if plain and timeout is None and token is None:
        body = encode(value.data)
        # Nothing to wait for and little to copy, which is most fetches: no job is needed.
        if body.nbytes < INLINE_BYTES:
            connection.send(only_item(id, body.layout, body.tobytes()))
            return
    call = Call(connection, id, timeout, token)
    steps = _packed(call, value)
    call.run("waiting for a result", steps, call.answer_with_item, ("stream", value.stream))


def _packed(call: Call, value: Value) -> Steps[Payload]:
    item = yield from wait_for_item(value, call.connection.threads)
    if not has_arrived(value):
        return (yield from call.pack(item))
    steps = hand_over(call, value)
    del item, value
    return (yield from steps)


@handles_call("describe")
def describe(call: Call, handle: int) -> None:
    value = call.connection.value_of(handle)

    def answer(item: object) -> None:
        if type(item) is Resident:
            item.check()
            if isinstance(item.operand, ArrayType):
                call.answer(pack_array_type(item.operand))
                return
            item = item.buffer
        call.answer(encode(item).layout)

    call.run("waiting for a shape", value.wait(), answer, ("stream", value.stream))
