"""The short form of the commonest node."""

from typing import Any

from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles
from execsvc_server.streams.stream import Stream


@handles("node.op")
def run_op(
    connection: Connection,
    id: int,
    output: int,
    op: str,
    inputs: tuple[Any, ...],
    attrs: bytes,
    fetch: int | None,
) -> None:
    """Whatever is not done here goes back to the inbox, as the messages that this stands for."""
    stream, table = connection.parties.get(id), connection.handles
    if fetch is not None:
        connection.inbox.messages.appendleft(("fetch", fetch, None, None, output))
    if (
        type(stream) is Stream
        and output not in table
        and len(table) + 1 < connection.handle_room.size
        and (value := stream.run_small_op(op, inputs, attrs))
    ):
        table[output] = value
    else:
        in_full = ("node.run", id, None, None, output, None, None, op, inputs, attrs, 1)
        connection.inbox.messages.appendleft(in_full)
