"""Messages about functions, variables and caches."""

from collections.abc import Sequence
from typing import Any

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph.definition import Update, to_item
from execsvc.items.arraytype import ArrayType
from execsvc.items.layout import pack_array_type, parse_layout
from execsvc_server.functions.caches import cache_stats, clear_caches
from execsvc_server.functions.nodes import AssignNode, CallNode, DefineNode, ReadNode
from execsvc_server.handlers.nodes import handles_node, input_values, template
from execsvc_server.memory.payload import Payload
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.long_answers import answer_in_parts, answer_with_names
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps, in_thread
from execsvc_server.streams.nodes import Node
from execsvc_server.streams.values import Value


@handles_node("node.define")
def define(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    holes: Sequence[Any],
    facts: dict[str, Any],
) -> Node:
    item = template(connection, carried, holes)
    return DefineNode(item, outputs, facts, connection.daemon.functions, connection.client)


@handles_node("node.call", has_output_count=True)
def call_function(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    function: int,
    inputs: tuple[Any, ...],
    _count: int,
) -> Node:
    values = input_values(connection, carried, (function, *inputs), "a function")
    return CallNode(values, outputs, connection.daemon.functions, connection.client.memory)


@handles_node("node.read")
def read(
    connection: Connection, _carried: Value, outputs: list[Value], name: str, expected: bytes
) -> Node:
    if not isinstance(kind := parse_layout(expected).tree, ArrayType):
        raise InvalidArgumentError("a variable holds one array")
    return ReadNode(outputs, name, kind, connection.daemon.functions)


@handles_node("node.assign", has_output_count=True)
def assign(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    name: str,
    adds: bool,
    inputs: tuple[Any, ...],
    _count: int,
) -> Node:
    if len(inputs) != 1 or outputs:
        raise InvalidArgumentError("an assignment has one input and no output")
    (value,) = input_values(connection, carried, inputs, "an assignment")
    functions, budget = connection.daemon.functions, connection.client.memory
    return AssignNode(value, outputs, Update(name, adds), functions, budget)


@handles("variable.open")
def open_variable(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    name: str,
    layout: bytes | None,
    body: WireBody | None,
    handle: int | None,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    payload = None if body is None else connection.bodies.receive_item(layout or b"", body)
    call, variables = Call(connection, id, timeout, token), connection.daemon.functions.variables
    check_name("variable", name)
    initial = None if handle is None else connection.value_of(handle)
    if payload is not None:
        initial = Value.of(payload.decode(), payload.owner)

    def steps() -> Steps[bytes]:
        if initial is None:
            return pack_array_type(variables.find(name).type)
        array = yield from initial.wait()
        return pack_array_type(variables.open(name, array, initial.owner, connection.client.queues))

    call.run(
        f"opening variable {name!r}", steps(), on=None if handle is None else ("handle", handle)
    )


@handles_call("variable.list")
def list_variables(call: Call) -> None:
    answer_with_names(call, sorted(call.connection.daemon.functions.variables.by_name.copy()))


@handles_call("variable.delete")
def delete_variable(call: Call, name: str) -> None:
    call.connection.daemon.functions.variables.delete(name)
    call.answer()


@handles_call("function.list")
def list_functions(call: Call) -> None:
    answer_with_names(call, call.connection.daemon.functions.library.names())


@handles_call("function.get")
def get_function(call: Call, name: str) -> None:
    entries = call.connection.daemon.functions.library.find(name)

    def items() -> list[Any]:
        return [(each.id, each.options._asdict(), to_item(each.definition)) for each in entries]

    def pack_all() -> Steps[list[Payload]]:
        payloads = []
        for item in (yield from in_thread(call.connection.reactor, items)):
            payloads.append((yield from call.pack(item)))
        return payloads

    call.run(
        f"getting function {name!r}", pack_all(), lambda done: call.answer_with_items(done, None)
    )


@handles_call("function.delete")
def delete_function(call: Call, name: str) -> None:
    call.connection.daemon.functions.library.delete(name)
    call.answer()


@handles_call("cache.stats")
def report_caches(call: Call) -> None:
    answer_in_parts(call, cache_stats(call.connection.daemon))


@handles_call("cache.clear")
def clear(call: Call) -> None:
    call.answer(clear_caches(call.connection.daemon))
