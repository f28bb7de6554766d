"""The infer route. A small request takes a short way, with callbacks in place of a job."""

import functools
from typing import TYPE_CHECKING

from execsvc.errors import Error
from execsvc.serving.tensors import Arrays
from execsvc_server.daemon import Daemon
from execsvc_server.http.bodies import ON_LOOP_BYTES, compressed, inflate, parsing, sized
from execsvc_server.http.heads import Head
from execsvc_server.http.infer_reply import (
    chosen_outputs,
    cost_of,
    infer_response,
    small_binary_response,
)
from execsvc_server.http.infer_request import Wishes, read_request
from execsvc_server.http.reader import HttpRequest
from execsvc_server.http.responses import Response
from execsvc_server.inference_protocol.descriptions import version_from
from execsvc_server.inference_protocol.parameters import check_requested
from execsvc_server.models.deployment import Deployment
from execsvc_server.runtime.jobs import Steps, as_error, with_timeout

if TYPE_CHECKING:
    from execsvc_server.http.connection import HttpConnection

_COPY_ON_LOOP_BYTES = 2**20


def start_if_small(connection: "HttpConnection", request: HttpRequest) -> bool:
    head, body = request.head, request.body
    deployment = deployment_for(connection.daemon, head)
    deployment.shed_if_full()
    if head.encoding is not None or (len(body) > ON_LOOP_BYTES and not _is_only_a_copy(request)):
        return False
    inputs, wishes, id = read_request(body, head.json_length, deployment.signature, True)
    connection.body_id = id
    if wishes.outputs:
        check_requested(deployment.name, wishes.outputs, deployment.signature.outputs)
    if wishes.timeout is not None:
        connection.run(_answer(connection.daemon, request, deployment, inputs, wishes, id))
        return True
    reply = functools.partial(_reply, connection, head, deployment, wishes, id)
    queued = deployment.submit(inputs, reply, wishes.priority, request.charges)
    connection.cancel = functools.partial(deployment.abandon, queued)
    return True


def infer(connection: "HttpConnection", request: HttpRequest) -> Steps[Response]:
    daemon, head = connection.daemon, request.head
    signature = deployment_for(daemon, head).signature
    yield from inflate(daemon, request)
    body, request.body = request.body, b""
    json_bytes = min(head.json_length or len(body), len(body))
    read = functools.partial(read_request, body, head.json_length, signature, False)
    inputs, wishes, id = yield from parsing(daemon, request.memory, json_bytes, len(body), read)
    del body, read
    connection.body_id = id
    # Anew, since the model may have been reloaded meanwhile.
    deployment = deployment_for(daemon, head)
    check_requested(deployment.name, wishes.outputs, deployment.signature.outputs)
    return (yield from _answer(daemon, request, deployment, inputs, wishes, id))


def deployment_for(daemon: Daemon, head: Head) -> Deployment:
    return daemon.models.serving(head.model, version_from(head.version) if head.version else None)


def _is_only_a_copy(request: HttpRequest) -> bool:
    """Whether it is mostly raw numbers, and so few that a hop to a thread would take longer."""
    json_length, body = request.head.json_length, request.body
    return (
        json_length is not None
        and json_length <= ON_LOOP_BYTES
        and len(body) <= _COPY_ON_LOOP_BYTES
        and b"BYTES" not in body[:json_length]
    )


def _answer(
    daemon: Daemon,
    request: HttpRequest,
    deployment: Deployment,
    inputs: Arrays,
    wishes: Wishes,
    id: bytes,
) -> Steps[Response]:
    running = deployment.infer(inputs, wishes.priority, request.charges)
    what = f"inference on model {deployment.name!r}"
    outputs = yield from with_timeout(daemon.reactor, what, wishes.timeout, running)
    outputs = chosen_outputs(deployment, outputs, wishes)
    return (yield from _encoded(daemon, request.head, deployment, outputs, wishes, id))


def _reply(
    connection: "HttpConnection",
    head: Head,
    deployment: Deployment,
    wishes: Wishes,
    id: bytes,
    outcome: Arrays | Error,
) -> None:
    if isinstance(outcome, Error):
        connection.fail(outcome)
        return
    try:
        outputs = chosen_outputs(deployment, outcome, wishes) if wishes.outputs else outcome
        is_plain, response = head.accepted_encoding is None, None
        if is_plain and wishes.only_binary:
            response = small_binary_response(deployment, outputs, id)
        if response is None:
            if not is_plain or cost_of(outputs, wishes) > ON_LOOP_BYTES:
                connection.run(_encoded(connection.daemon, head, deployment, outputs, wishes, id))
                return
            response = infer_response(deployment, outputs, wishes, id)
    except Exception as failure:
        connection.fail(as_error(failure))
    else:
        connection.respond(response)


def _encoded(
    daemon: Daemon, head: Head, deployment: Deployment, outputs: Arrays, wishes: Wishes, id: bytes
) -> Steps[Response]:
    encode = functools.partial(infer_response, deployment, outputs, wishes, id)
    response = yield from sized(daemon, cost_of(outputs, wishes), encode)
    return (yield from compressed(daemon, response, head.accepted_encoding))
