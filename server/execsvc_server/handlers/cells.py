"""Messages about cells."""

from execsvc.checks import check_name
from execsvc_server.cells import Versioned
from execsvc_server.memory.packing import share
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import DECIDED, Steps


@handles("cell.set")
def set_cell(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    name: str,
    layout: bytes,
    body: WireBody,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    payload = connection.bodies.receive_item(layout, body)
    call, daemon = Call(connection, id, timeout, token), connection.daemon
    check_name("cell", name)

    def store() -> "Steps[int]":
        yield DECIDED
        shared = yield from share(payload, connection.bodies.slots, daemon.reactor)
        return daemon.cells.set(name, shared, connection.client.queues)

    call.run(f"setting cell {name!r}", store())


@handles_call("cell.get")
def get_cell(call: Call, name: str, newer_than: int) -> None:
    def answer(latest: Versioned) -> None:
        call.answer_with_items([latest.payload], lambda _: (latest.version,))

    steps = call.connection.daemon.cells.get(check_name("cell", name), newer_than)
    call.run(f"get on cell {name!r}", steps, answer, ("cell", name), expendable=True)


@handles_call("cell.delete")
def delete_cell(call: Call, name: str) -> None:
    call.connection.daemon.cells.delete(name)
    call.answer()
