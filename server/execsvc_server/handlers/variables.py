"""Messages about variables."""

from typing import Any

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph.definition import Update
from execsvc.items.arraytype import ArrayType
from execsvc.items.layout import pack_array_type, parse_layout
from execsvc_server.devices.leaving import wait_for_item
from execsvc_server.functions.variable_nodes import AssignNode, ReadNode
from execsvc_server.handlers.nodes import handles_node, input_values
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.long_answers import answer_with_names
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps
from execsvc_server.streams.nodes import Node
from execsvc_server.streams.values import Value


@handles_node("node.read")
def read(
    connection: Connection, _carried: Value, outputs: list[Value], name: str, expected: bytes
) -> Node:
    if not isinstance(kind := parse_layout(expected).tree, ArrayType):
        raise InvalidArgumentError("a variable holds one array")
    return ReadNode(outputs, name, kind, connection.daemon.functions.variables)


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
    variables, budget = connection.daemon.functions.variables, connection.client.memory
    return AssignNode(value, outputs, Update(name, adds), variables, budget)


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
        array = yield from wait_for_item(initial, connection.threads)
        return pack_array_type(variables.open(name, array, initial.owner, connection.client.queues))

    subject = None if handle is None or initial is None else ("stream", initial.stream)
    call.run(f"opening variable {name!r}", steps(), on=subject)


@handles_call("variable.list")
def list_variables(call: Call) -> None:
    answer_with_names(call, sorted(call.connection.daemon.functions.variables.by_name.copy()))


@handles_call("variable.delete")
def delete_variable(call: Call, name: str) -> None:
    call.connection.daemon.functions.variables.delete(name)
    call.answer()
