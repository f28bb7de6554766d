"""One ModelInferRequest, and its response or responses."""

import functools

from execsvc.errors import Error, UnimplementedError
from execsvc.serving.tensors import Arrays
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.bridge import Deadline, why_abandoned
from execsvc_server.grpc.ledger import Exchange
from execsvc_server.grpc.messages import Message, parameters_of, protocol
from execsvc_server.grpc.tensors import read_inputs, write_outputs
from execsvc_server.inference_protocol.descriptions import version_from
from execsvc_server.inference_protocol.parameters import (
    check_requested,
    priority_of,
    refuse_unsupported,
    timeout_of,
)
from execsvc_server.memory.budget import Charge
from execsvc_server.models.deployment import Deployment
from execsvc_server.models.generation import Generation
from execsvc_server.runtime.jobs import Steps
from execsvc_server.runtime.timers import Timer

_DECODED_IN_PLACE_BYTES = 2**18
_SERVERS_OWN = ("priority", "timeout", "sequence_id", "sequence_start", "sequence_end")


class Inference:
    """It is made on gRPC's loop. Its jobs, and `close`, run on the reactor."""

    def __init__(
        self,
        daemon: Daemon,
        exchange: Exchange,
        request: Message,
        nbytes: int,
        seconds_left: float | None,
    ) -> None:
        assert exchange.caller is not None
        self._daemon = daemon
        self._exchange = exchange
        self._memory = exchange.caller.client.memory
        self._request: Message = request
        self._nbytes = nbytes
        self._id: str = request.id
        self._model: str = request.model_name
        exchange.id, exchange.model = exchange.id or self._id[:200], self._model[:200]
        self._version = version_from(request.model_version)
        self._requested = _requested_outputs(request)
        self.parameters = parameters_of(request)
        refuse_unsupported(self.parameters, "the request")
        self._priority = priority_of(self.parameters)
        limits = [each for each in (seconds_left, timeout_of(self.parameters)) if each is not None]
        what = f"inference on model {self._model!r:.80}"
        self.deadline = Deadline(what, min(limits)) if limits else None
        self._generation: Generation | None = None
        self._timer: Timer | None = None

    def start(self, may_generate: bool) -> Steps[Arrays | None]:
        """Return the outputs, or None if they will come from `next_part`."""
        charge = Charge(self._memory, self._nbytes, "the request")
        inputs = yield from self._decode(charge)
        # Looked up anew, since a reload may have retired the last one while a thread decoded.
        deployment = self._deployment()
        self._version = deployment.version
        if not (may_generate or deployment.signature.infers):
            raise UnimplementedError(f"model {self._model!r} only generates: use ModelStreamInfer")
        if not (may_generate and deployment.signature.generates):
            check_requested(self._model, self._requested, deployment.signature.outputs)
            outputs = yield from deployment.infer(inputs, self._priority, charge)
            check_requested(self._model, self._requested, outputs)
            del charge, inputs
            return self._charged(outputs)
        if not deployment.signature.infers:  # Otherwise, those declared are of its `__call__`.
            check_requested(self._model, self._requested, deployment.signature.outputs)
        self._generation = deployment.generate(inputs, self._models_parameters(), charge)
        if self.deadline is not None:
            self._timer = self.deadline.watch(self._daemon.reactor, self._generation.close)
        return None

    def next_part(self) -> Steps[Arrays | None]:
        assert self._generation is not None
        part = yield from self._generation.next()
        return None if part is None else self._charged(part)

    def close(self, error: Error | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._generation is not None:
            self._generation.close(error or why_abandoned(self.deadline))

    def response(self, outputs: Arrays, into: Message = None) -> Message:
        response = protocol.ModelInferResponse() if into is None else into
        response.id, response.model_name = self._id, self._model
        response.model_version = str(self._version)
        if self._requested:
            outputs = {name: outputs[name] for name in self._requested if name in outputs}
        write_outputs(response, outputs)
        return response

    def _charged(self, outputs: Arrays) -> Arrays:
        self._exchange.charge = None
        nbytes = _reply_bytes(outputs) + len(self._id)
        self._exchange.charge = Charge(self._memory, nbytes, "the response")
        return outputs

    def _decode(self, charge: Charge) -> Steps[Arrays]:
        # Let go of the message, or a waiting request would take twice what it is charged.
        request, self._request = self._request, None
        read = functools.partial(read_inputs, request, self._deployment().signature.inputs or {})
        if self._nbytes <= _DECODED_IN_PLACE_BYTES:
            return read()
        return (yield from self._daemon.body_threads.run(read, charge))

    def _deployment(self) -> Deployment:
        return self._daemon.models.serving(self._model, self._version)

    def _models_parameters(self) -> dict[str, object]:
        return {
            key: value
            for key, value in self.parameters.items()
            if key not in _SERVERS_OWN and not key.startswith("triton_")
        }


def _reply_bytes(outputs: Arrays) -> int:
    nbytes = 0
    for array in outputs.values():
        nbytes += sum(map(len, array.flat)) if array.dtype.hasobject else array.nbytes
    return nbytes


def _requested_outputs(request: Message) -> list[str]:
    for output in request.outputs:
        if output.parameters:
            refuse_unsupported(parameters_of(output), f"output {output.name!r:.80}")
    return [output.name for output in request.outputs]
