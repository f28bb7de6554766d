"""Requests and generations of the native protocol."""

from execsvc.errors import CancelledError, Error
from execsvc.items.codec import encode
from execsvc.serving.tensors import Arrays, item_from
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.generation import Generation
from execsvc_server.net.calls import Call
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import Guard, as_error


def answer_with_outputs(call: Call, outputs: Arrays) -> None:
    item = item_from(outputs)
    if (body := encode(item)).nbytes < INLINE_BYTES:
        call.connection.answer(("items", call.id, 0, ((body.layout, body.tobytes()),), True))
    else:
        call.run("packing the outputs", call.pack(item), call.answer_with_item)


class Inference(Party):
    """A request with no deadline and no token, which needs no job."""

    __slots__ = ("_call", "deployment", "request")

    def __init__(
        self,
        call: Call,
        deployment: Deployment,
        inputs: Arrays,
        priority: int | None,
        keeps: object,
    ) -> None:
        call.connection.check_unused(call.id)
        self._call = call
        self.deployment = deployment
        self.request = deployment.submit(inputs, self._reply, priority, keeps)
        call.connection.parties[call.id] = self

    def end(self) -> None:
        error = CancelledError("the caller withdrew the call")
        self.deployment.abandon(self.request, error)
        self._call.connection.send_error(self._call.id, error)

    def work(self) -> str | None:
        return "inferences"

    def _reply(self, outcome: Arrays | Error) -> None:
        call = self._call
        call.connection.forget(call.id, self)
        try:
            if isinstance(outcome, Error):
                call.connection.send_error(call.id, outcome)
            else:
                answer_with_outputs(call, outcome)
        except Exception as failure:
            call.connection.send_error(call.id, as_error(failure))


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
