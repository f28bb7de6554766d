"""Messages that put a node on a stream."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from execsvc.checks import check_count, check_seconds
from execsvc.errors import DeadlineExceededError, Error, InvalidArgumentError
from execsvc.items.batches import check_pad
from execsvc.ops.op import MAX_OUTPUTS
from execsvc.ops.table import all_ops, find_op
from execsvc.queues.settings import BatchRule
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles
from execsvc_server.runtime.jobs import as_error
from execsvc_server.streams import programs
from execsvc_server.streams.nodes import JobNode, KernelNode, Node, TensorNode
from execsvc_server.streams.stream import Stream
from execsvc_server.streams.values import NUMBERS, Value

Builder = Callable[..., Node]
"""Takes the connection, the carried item, the outputs, then the message's own fields."""

_NOTHING = Value.of(None)
_BUILT_IN = all_ops()  # Now, so that no request waits for the import of a family.


def handles_node(name: str, has_output_count: bool = False) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        @handles(name)
        def submit(
            connection: Connection,
            id: int,
            timeout: float | None,
            token: WireToken,
            output: int,
            layout: bytes | None,
            body: WireBody | None,
            *fields: Any,
        ) -> None:
            count = fields[-1] if has_output_count and fields[-1] is not None else 1
            stream, handles = connection.parties.get(id), connection.handles
            try:
                if type(stream) is Stream and count == 1 and output not in handles:
                    outputs = [Value(stream.executor)]
                else:
                    stream = connection.find(id, Stream)
                    outputs = _new_values(connection, stream, output, count)
            except Error:
                connection.bodies.discard(body)
                raise
            if len(handles) + count >= connection.handle_room.size and not _admit(
                connection, stream, range(output, output + count), body
            ):
                return
            nbytes = 0
            try:
                carried = _NOTHING
                if body is not None:
                    nbytes = connection.bodies.length_of(body)
                    payload = connection.bodies.receive_item(layout or b"", body)
                    carried = Value.of(payload.decode(), payload.owner)
                node = build(connection, carried, outputs, *fields)
                seconds = None if timeout is None else _time_left(timeout)
                scope = None if token is None else connection.daemon.tokens.resolve(token)
            except Exception as failure:
                stream.refuse(Node((), outputs), nbytes, as_error(failure))
            else:
                stream.submit(node, nbytes, seconds, scope)
            # Only now, so that a node cannot name its own output and wait for itself.
            if count == 1:
                handles[output] = outputs[0]
            else:
                handles.update(enumerate(outputs, output))

        return build

    return register


def _admit(connection: Connection, stream: Stream, ids: range, body: WireBody | None) -> bool:
    """Make room for a node's handles, or else fail the node in its place on the stream."""
    try:
        if connection.node_refusal is not None:
            raise connection.node_refusal.copy()
        connection.handle_room.make_room(ids)
    except Error as failure:
        nbytes = 0 if body is None else connection.bodies.length_of(body)
        connection.bodies.discard(body)
        refusal = as_error(failure)
        connection.handle_room.note_refused(ids, refusal)
        stream.refuse(Node((), ()), nbytes, refusal)
        return False
    return True


def _time_left(timeout: float) -> float | None:
    if timeout < 0:
        raise DeadlineExceededError("the node timed out while it waited in the client")
    return check_seconds("timeout", timeout)


def _new_values(connection: Connection, stream: Stream, first: int, count: int) -> list[Value]:
    table = connection.handles
    ids = range(first, first + check_count("outputs", count, least=0, most=MAX_OUTPUTS))
    if not table.keys().isdisjoint(ids):
        raise InvalidArgumentError(f"a handle from {first} to {ids[-1]} is already in use")
    return [Value(stream.executor) for _ in ids]


@handles_node("node.tensor")
def tensor(_connection: Connection, carried: Value, outputs: list[Value]) -> Node:
    return TensorNode((carried,), outputs)


@handles_node("node.run", has_output_count=True)
def run(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    op: str,
    inputs: tuple[Any, ...],
    attrs: bytes | None,
    _count: int | None,
) -> Node:
    if op not in _BUILT_IN:
        find_op(op)
    values = input_values(connection, carried, inputs, op)
    return KernelNode(values, outputs, op, attrs or b"", connection.client.memory)


def input_values(
    connection: Connection, carried: Value, inputs: tuple[Any, ...], op: str
) -> list[Value]:
    arrays = iter(carried.data if type(carried.data) is tuple else ())
    values = []
    for given in inputs:
        if type(given) is int:
            values.append(connection.handles.get(given) or connection.value_of(given))
        elif given is None and (array := next(arrays, None)) is not None:
            values.append(Value.of(array, carried.owner))
        elif type(given) is tuple and len(given) in (1, 2) and set(map(type, given)) <= NUMBERS:
            values.append(Value.of(given[0] if len(given) == 1 else complex(*given)))
        else:
            raise InvalidArgumentError(
                f"an input of {op} is {given!r:.80}; expected a handle, [number], "
                "[real, imaginary], or nil for the next array of the tuple that the node carries"
            )
    return values


@handles_node("node.enqueue")
def enqueue(
    connection: Connection, carried: Value, outputs: list[Value], holes: Sequence[Any], queue: int
) -> Node:
    daemon, item = connection.daemon, template(connection, carried, holes)
    program = functools.partial(
        programs.enqueue_node,
        daemon.queues.find(queue),
        item,
        connection.bodies.slots,
        connection.client.memory,
    )
    return JobNode(item.inputs, outputs, program)


@handles_node("node.dequeue")
def dequeue(
    connection: Connection,
    pad: Value,
    outputs: list[Value],
    queue: int,
    count: int | None,
    within: float | None,
    exact: bool | None,
    device: str | None,
) -> Node:
    daemon, budget = connection.daemon, connection.client.memory
    batch = None if count is None else BatchRule.checked(count, within, exact)
    check_pad(pad.data)
    program = functools.partial(
        programs.dequeue_node,
        daemon.queues.find(queue),
        batch,
        pad.data,
        daemon.devices,
        device,
        budget,
    )
    return JobNode((), outputs, program)


@handles_node("node.infer")
def infer(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    holes: Sequence[Any],
    model: str,
    version: int | None,
) -> Node:
    daemon, inputs = connection.daemon, template(connection, carried, holes)
    program = functools.partial(
        programs.infer_node, daemon.models.find(model), version, inputs, connection.client.memory
    )
    return JobNode(inputs.inputs, outputs, program)


def template(connection: Connection, carried: Value, holes: Sequence[Any]) -> programs.Template:
    for hole in holes:
        if type(hole) is not tuple or tuple(map(type, hole)) != (tuple, int):
            raise InvalidArgumentError(f"a hole is [path, handle], not {hole!r:.80}")
    return programs.Template(carried, [(path, connection.value_of(id)) for path, id in holes])
