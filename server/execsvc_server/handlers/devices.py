"""Messages about devices, and the nodes that name one."""

from typing import Any

from execsvc.devices import check_placement
from execsvc.ops.table import find_op
from execsvc_server.devices.calls import PlacedCallNode
from execsvc_server.devices.nodes import CopyNode, PlacedKernelNode, Site
from execsvc_server.functions.caches import clear_caches
from execsvc_server.handlers.nodes import handles_node, input_values
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles_call
from execsvc_server.runtime.jobs import in_thread
from execsvc_server.streams.nodes import Node
from execsvc_server.streams.values import Value


@handles_call("device.list")
def list_devices(call: Call) -> None:
    devices = call.connection.daemon.devices

    def listed() -> list[dict[str, Any]]:
        return [each._asdict() for each in devices.describe()]

    call.run("listing devices", in_thread(call.connection.threads, listed))


@handles_call("backend.open")
def open_backend(call: Call, name: str) -> None:
    devices, threads = call.connection.daemon.devices, call.connection.threads
    call.run("starting a back end", in_thread(threads, lambda: devices.inspect(name)))


@handles_call("backend.reset")
def reset_backend(call: Call, name: str) -> None:
    daemon = call.connection.daemon

    def reset() -> int:
        incarnation = daemon.devices.reset(name)
        clear_caches(daemon)  # Programs hold constants and code of the old client.
        return incarnation

    call.run("resetting a back end", in_thread(call.connection.threads, reset))


@handles_node("node.copy")
def copy(
    connection: Connection, _carried: Value, outputs: list[Value], device: str, handle: int
) -> Node:
    return CopyNode(connection.value_of(handle), outputs, _site(connection, device, None))


@handles_node("node.run_on", has_output_count=True)
def run_on(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    device: str,
    placement: str | None,
    op: str,
    inputs: tuple[Any, ...],
    attrs: bytes | None,
    _count: int | None,
) -> Node:
    values = input_values(connection, carried, inputs, find_op(op).name)
    return PlacedKernelNode(values, outputs, op, attrs or b"", _site(connection, device, placement))


@handles_node("node.call_on", has_output_count=True)
def call_on(
    connection: Connection,
    carried: Value,
    outputs: list[Value],
    device: str,
    placement: str | None,
    function: int,
    inputs: tuple[Any, ...],
    _count: int,
) -> Node:
    values = input_values(connection, carried, (function, *inputs), "a function")
    site = _site(connection, device, placement)
    return PlacedCallNode(values, outputs, connection.daemon.functions, site)


def _site(connection: Connection, device: str, placement: str | None) -> Site:
    table, budget = connection.daemon.devices, connection.client.memory
    return Site(table, device, check_placement(placement), budget)
