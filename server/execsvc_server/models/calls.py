"""Requests and generations of the native protocol."""

import numpy as np

from execsvc.errors import CancelledError, Error
from execsvc.items.codec import encode, encode_familiar
from execsvc.items.layout import parse_layout
from execsvc.serving.tensors import Arrays, arrays_from, item_from
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.generation import Generation
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import only_item
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import Guard, as_error


def receive_inputs(connection: Connection, layout: bytes, body: WireBody) -> tuple[Arrays, object]:
    """Return also the slot or charge that they live on."""
    if type(body) is bytes:
        parsed = parse_layout(layout)
        if parsed.numbers is not None and len(body) == parsed.fixed_bytes:
            # Any bytes will do for these, so there is nothing to check or convert.
            inputs = {}
            for name, shape, dtype, start in parsed.numbers:
                inputs[name] = np.ndarray(shape, dtype, body, start)
            return inputs, connection.bodies.receive(layout, body)
    payload = connection.bodies.receive_item(layout, body)
    return arrays_from(payload.decode(), "input"), payload


def answer_with_outputs(call: Call, outputs: Arrays) -> None:
    item = item_from(outputs)
    if (body := encode(item)).nbytes < INLINE_BYTES:
        call.connection.answer(only_item(call.id, body.layout, body.tobytes()))
    else:
        call.run("packing the outputs", call.pack(item), call.answer_with_item)


class Inference(Party):
    """A request with no deadline and no token, which needs no job."""

    __slots__ = ("_connection", "_id", "deployment", "request")

    def __init__(
        self,
        connection: Connection,
        id: int,
        deployment: Deployment,
        inputs: Arrays,
        priority: int | None,
        keeps: object,
    ) -> None:
        connection.check_unused(id)
        self._connection = connection
        self._id = id
        self.deployment = deployment
        self.request = deployment.submit(inputs, self._reply, priority, keeps)
        connection.parties[id] = self

    def end(self) -> None:
        error = CancelledError("the caller withdrew the call")
        self.deployment.abandon(self.request, error)
        self._connection.send_error(self._id, error)

    def work(self) -> str | None:
        return "inferences"

    def _reply(self, outcome: Arrays | Error) -> None:
        connection, id = self._connection, self._id
        connection.forget(id, self)
        try:
            if (item := encode_familiar(outcome)) is not None:
                connection.answer(only_item(id, *item))
            elif isinstance(outcome, Error):
                connection.send_error(id, outcome)
            else:
                answer_with_outputs(Call(connection, id, None, None), outcome)
        except Exception as failure:
            connection.send_error(id, as_error(failure))


class RemoteGeneration(Party):
    def __init__(self, call: Call, generation: Generation, what: str, began: float) -> None:
        self.generation = generation
        reactor = call.connection.reactor
        left = None if call.timeout is None else max(0, call.timeout - (reactor.now() - began))
        self._guard = Guard(reactor, what, left, call.scope, generation.close)
        call.connection.parties[call.id] = self

    def end(self) -> None:
        self._guard.release()
        self.generation.close()

    def work(self) -> str | None:
        return "generations" if self.generation.has_more else None
