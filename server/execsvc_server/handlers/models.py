"""Messages about models."""

from typing import Any

from execsvc_server.memory.payload import Payload
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps


@handles_call("model.open")
def open_model(call: Call, name: str, version: int | None) -> None:
    def describe() -> Steps[dict[str, Any]]:
        models = call.connection.daemon.models
        model = yield from models.wait_for(name, wait=call.timeout is not None)
        return (yield from model.describe(version))

    call.run(f"waiting for model {name!r:.80}", describe())


@handles_call("model.list")
def list_models(call: Call) -> None:
    call.answer(sorted(call.connection.daemon.models.by_name))


@handles_call("model.stats")
def model_stats(call: Call, name: str) -> None:
    call.answer(call.connection.daemon.models.find(name).stats())


@handles("infer")
def infer(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    name: str,
    layout: bytes,
    body: WireBody,
    priority: int | None,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    inputs = connection.bodies.receive_item(layout, body)
    call = Call(connection, id, timeout, token)
    model = connection.daemon.models.find(name)

    def packed() -> Steps[Payload]:
        outputs = yield from model.infer(inputs.decode(), connection.reactor, priority or 0)
        return (yield from call.pack(outputs))

    call.run(f"inference on model {name!r}", packed(), call.answer_with_item)
