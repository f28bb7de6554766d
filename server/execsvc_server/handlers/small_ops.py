"""The short form of the commonest nodes."""

from typing import Any

from execsvc.errors import Error, InvalidArgumentError
from execsvc.wire.limits import MAX_GATHERED_OPS
from execsvc_server.handlers.streams import fetch
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles
from execsvc_server.streams.stream import Stream


@handles("node.ops")
def run_ops(
    connection: Connection, id: int, ops: tuple[Any, ...], kept: tuple[Any, ...], call: int | None
) -> None:
    """Whatever is not done here goes back to the inbox, as the messages that this stands for."""
    if not 0 < len(ops) <= MAX_GATHERED_OPS or len(kept) > len(ops):
        raise InvalidArgumentError(
            f"node.ops takes from 1 to {MAX_GATHERED_OPS} ops, and keeps no more than their outputs"
        )
    stream, messages = connection.parties.get(id), connection.inbox.messages
    if type(stream) is Stream and stream.run_small_ops(ops, kept):
        connection.daemon.messages += len(ops) - 1
        if call is not None:
            try:
                fetch(connection, call, None, None, ops[-1][0])
            except Error as error:
                connection.send_error(call, error)
        return
    if any(type(each) is not tuple or len(each) != 4 or type(each[0]) is not int for each in ops):
        raise InvalidArgumentError("each op of node.ops is [output, op, inputs, attrs]")
    if call is not None:
        messages.appendleft(("fetch", call, None, None, ops[-1][0]))
    if unwanted := tuple(each[0] for each in ops if each[0] not in kept):
        messages.appendleft(("free", 0, unwanted))
    for output, *fields in reversed(ops):
        messages.appendleft(("node.run", id, None, None, output, None, None, *fields, 1))
