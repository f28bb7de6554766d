"""Messages from processes that run a model: workers, and clients that serve."""

from typing import TYPE_CHECKING, Any

from execsvc.checks import check_name
from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError, error_from_wire
from execsvc.serving.config import ModelConfig
from execsvc.serving.tensors import arrays_from
from execsvc.wire.offers import unpack_signature
from execsvc_server.net.access import STOPPING
from execsvc_server.net.bodies import WireBody
from execsvc_server.net.calls import Call
from execsvc_server.net.connection import Connection
from execsvc_server.net.router import handles, handles_call
from execsvc_server.runtime.jobs import Guard, spawn
from execsvc_server.workers.offered import serve_offer
from execsvc_server.workers.remote import RemoteInstance
from execsvc_server.workers.served_function import FunctionInstance

if TYPE_CHECKING:
    from execsvc_server.workers.worker import Worker


@handles_call("model.serve")
def serve(
    call: Call, name: str, offer: dict[str, Any], given: dict[str, Any] | None, origin: int | None
) -> None:
    connection, signature = call.connection, unpack_signature(offer)
    if connection.worker is not None:
        connection.worker.on_offer(call.id, signature)
        return
    if connection.daemon.stopping:
        raise STOPPING.copy()
    connection.check_room("serving a model")
    name, config = check_name("model", name), ModelConfig.checked(given or {})
    if origin is None:
        instance = RemoteInstance(connection, call.id, signature, config)
    else:
        instance = FunctionInstance(connection, call.id, signature, config, origin)
    what = f"serving model {name!r}"
    guard = Guard(connection.reactor, what, call.timeout, call.scope, instance.withdraw)
    instance.lost.listen(guard.release)
    spawn(serve_offer(connection.daemon.models, name, instance, config, connection.reactor))


@handles("model.result")
def take_result(
    connection: Connection,
    id: int,
    layout: bytes | None,
    body: WireBody | None,
    error: dict[str, Any] | None,
) -> None:
    # The body comes first, so that its slot or transfer is freed whatever else is wrong.
    payload = None if body is None else connection.bodies.receive_item(layout or b"", body)
    instance = connection.find(id, RemoteInstance)
    if error is not None:
        instance.on_result(_error_from(error))
    else:
        instance.on_result(None if payload is None else arrays_from(payload.decode(), "output"))


@handles_call("worker.brief")
def brief_worker(call: Call) -> None:
    call.answer(_worker_of(call).brief)


@handles_call("worker.failed")
def note_failure(call: Call, error: dict[str, Any]) -> None:
    _worker_of(call).on_failure(_error_from(error))


def _worker_of(call: Call) -> "Worker":
    if call.connection.worker is None:
        raise FailedPreconditionError("only a worker that the daemon started may send this")
    return call.connection.worker


def _error_from(fields: dict[str, Any]) -> Error:
    match fields:
        case {"code": str(code), "message": str(message)}:
            return error_from_wire({"code": code, "message": message})
    raise InvalidArgumentError("an error needs a code and a message")
