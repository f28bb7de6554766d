"""Messages about models."""

from typing import Any

from execsvc.errors import PermissionDeniedError
from execsvc.items.spec import pack_spec
from execsvc.serving.config import check_priority
from execsvc.serving.tensors import Arrays
from execsvc_server.models.calls import (
    Inference,
    RemoteGeneration,
    answer_with_outputs,
    receive_inputs,
)
from execsvc_server.models.model import Model
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call, WireToken
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Steps


@handles_call("model.open")
def open_model(call: Call, name: str, version: int | None) -> None:
    def describe() -> Steps[dict[str, Any]]:
        patient = call.timeout is not None
        model = yield from call.connection.daemon.models.wait_for(name, wait=patient)
        deployment = yield from model.loaded(version, patient)
        signature = deployment.signature
        return {
            "version": deployment.version,
            "platform": signature.platform,
            "inputs": [(key, pack_spec(spec)) for key, spec in (signature.inputs or {}).items()],
            "outputs": [(key, pack_spec(spec)) for key, spec in (signature.outputs or {}).items()],
            "config": deployment.config.as_plain() | {"max_batch_size": deployment.max_batch_size},
        }

    call.run(f"waiting for model {name!r:.80}", describe(), on=("model", name), expendable=True)


@handles_call("model.list")
def list_models(call: Call) -> None:
    call.answer(sorted(call.connection.daemon.models.by_name))


@handles_call("model.stats")
def model_stats(call: Call, name: str, version: int | None) -> None:
    call.answer(call.connection.daemon.models.find(name).stats(version))


@handles_call("model.load")
def load_model(call: Call, name: str, config: dict[str, Any] | None) -> None:
    if config and config.get("parameters") and not call.connection.daemon.settings.model_control:
        raise PermissionDeniedError(
            "a model may take its parameters for paths, so a client can set them only if the "
            "daemon has model_control on"
        )
    steps = call.connection.daemon.models.load(name, config or {})
    call.run(f"loading model {name!r:.80}", steps, on=("model", name))


@handles_call("model.unload")
def unload_model(call: Call, name: str) -> None:
    call.run(f"unloading model {name!r:.80}", call.connection.daemon.models.unload(name))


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
    version: int | None,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    inputs, keeps = receive_inputs(connection, layout, body)
    if priority is not None:
        check_priority(priority)
    model = connection.daemon.models.find(name)
    if timeout is None and token is None and model.versions:
        Inference(connection, id, model.deployment(version), inputs, priority, keeps)
    else:
        _infer_as_a_job(
            Call(connection, id, timeout, token), model, version, inputs, priority, keeps
        )


def _infer_as_a_job(
    call: Call,
    model: Model,
    version: int | None,
    inputs: Arrays,
    priority: int | None,
    keeps: object,
) -> None:
    def steps() -> "Steps[Arrays]":
        deployment = yield from model.loaded(version)
        return (yield from deployment.infer(inputs, priority, keeps))

    name = model.name
    what = f"inference on model {name!r}"
    call.run(what, steps(), lambda done: answer_with_outputs(call, done), ("model", name))


@handles("generate")
def generate(
    connection: Connection,
    id: int,
    timeout: float | None,
    token: WireToken,
    name: str,
    layout: bytes,
    body: WireBody,
    parameters: dict[str, Any] | None,
    version: int | None,
) -> None:
    inputs, keeps = receive_inputs(connection, layout, body)
    call = Call(connection, id, timeout, token)
    model = connection.daemon.models.find(name)
    began = connection.reactor.now()

    def start(deployment: Any) -> None:
        generation = deployment.generate(inputs, parameters or {}, keeps)
        RemoteGeneration(call, generation, f"generation on model {name!r}", began)
        call.answer()

    call.run(f"generation on model {name!r}", model.loaded(version), start, ("model", name))


@handles_call("generate.next")
def next_part(call: Call, generation: int) -> None:
    def answer(part: Any) -> None:
        if part is None:
            call.answer()
        else:
            answer_with_outputs(call, part)

    steps = call.connection.find(generation, RemoteGeneration).generation.next()
    call.run("the generation's next part", steps, answer)
