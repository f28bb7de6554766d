"""Messages about functions and caches."""

from collections.abc import Sequence
from typing import Any

from execsvc.graph.packing import to_item
from execsvc_server.functions.caches import cache_stats, clear_caches
from execsvc_server.functions.nodes import CallNode, DefineNode
from execsvc_server.handlers.nodes import handles_node, input_values, template
from execsvc_server.memory.payload import Payload
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.long_answers import answer_in_parts, answer_with_names
from execsvc_server.net.router import handles_call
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
