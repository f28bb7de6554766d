"""Triton's generate routes: the whole result as JSON, or each part as a server-sent event."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from execsvc.errors import CancelledError, Error
from execsvc.items.arrays import Array
from execsvc.serving.tensors import Arrays
from execsvc_server.daemon import Daemon
from execsvc_server.http.bodies import compressed, json_body, sized
from execsvc_server.http.generate_request import Prompt, read_prompt
from execsvc_server.http.infer import deployment_for
from execsvc_server.http.infer_reply import cost_of, reply_opening
from execsvc_server.http.json_tensors import json_elements
from execsvc_server.http.reader import HttpRequest
from execsvc_server.http.responses import JSON, Refusal, Response, error_json, to_json
from execsvc_server.inference_protocol.datatypes import datatype_of, strings_of
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.models.deployment import Deployment
from execsvc_server.runtime.jobs import Steps, with_timeout

if TYPE_CHECKING:
    from execsvc_server.http.connection import HttpConnection

_EVENTS = b"Content-Type: text/event-stream; charset=utf-8\r\nCache-Control: no-cache\r\n"
_BYTES_PER_KEPT_ARRAY = 256

Take = Callable[[Arrays], Steps[None]]


def generate(connection: "HttpConnection", request: HttpRequest) -> Steps[Response]:
    daemon = connection.daemon
    deployment, prompt = yield from _read(connection, request)
    whole = _Whole(daemon, request.memory)
    yield from _each_part(daemon, deployment, prompt, request, whole.take)
    text = yield from sized(
        daemon, whole.nbytes, lambda: _as_json(deployment, prompt.id, whole.joined())
    )
    response = Response(200, JSON, [text])
    return (yield from compressed(daemon, response, request.head.accepted_encoding))


def generate_stream(connection: "HttpConnection", request: HttpRequest) -> Steps[None]:
    """The status waits for the first part, so that an early failure has its own."""
    daemon, began = connection.daemon, False
    deployment, prompt = yield from _read(connection, request)

    def send(part: Arrays) -> Steps[None]:
        nonlocal began
        encode = functools.partial(_as_json, deployment, prompt.id, part)
        text = yield from sized(daemon, cost_of(part, None), encode)
        connection.stream(_EVENTS, b"data: %s\n\n" % text)
        began = True
        yield from connection.drained()

    last = b""
    try:
        yield from _each_part(daemon, deployment, prompt, request, send)
    except Error as error:
        if not began:
            raise
        connection.log_failure(error)
        last = b"data: %s\n\n" % error_json(error)
    connection.stream(_EVENTS, last)


def _read(connection: "HttpConnection", request: HttpRequest) -> Steps[tuple[Deployment, Prompt]]:
    daemon = connection.daemon
    signature = deployment_for(daemon, request.head).signature
    fields = yield from json_body(daemon, request)
    prompt = yield from sized(daemon, len(request.body), lambda: read_prompt(fields, signature))
    connection.body_id = prompt.id
    return deployment_for(daemon, request.head), prompt


def _each_part(
    daemon: Daemon, deployment: Deployment, prompt: Prompt, request: HttpRequest, take: Take
) -> Steps[None]:
    def only_part() -> Steps[None]:
        outputs = yield from deployment.infer(prompt.inputs, prompt.priority, request.charges)
        yield from take(outputs)

    def all_parts() -> Steps[None]:
        generation = deployment.generate(prompt.inputs, prompt.parameters, request.charges)
        why: Error = CancelledError("the generation was cancelled")
        try:
            while (part := (yield from generation.next())) is not None:
                yield from take(part)
        except Error as error:
            why = error.copy()
            raise
        finally:
            generation.close(why)

    steps = all_parts() if deployment.signature.generates else only_part()
    what = f"generation on model {deployment.name!r}"
    return with_timeout(daemon.reactor, what, prompt.timeout, steps)


def _as_json(deployment: Deployment, id: bytes, outputs: Arrays) -> bytes:
    fields = [reply_opening(deployment, id)]
    for name, array in outputs.items():
        datatype_of(name, array.dtype)
        form = b"%s:%s" if array.size == 1 else b"%s:[%s]"
        fields.append(form % (to_json(name).encode(), json_elements(name, array)))
    return b",".join(fields) + b"}"


class _Whole:
    """A generation's parts, to be joined: single strings end to end, and the rest as one array."""

    def __init__(self, daemon: Daemon, memory: Budget) -> None:
        self.nbytes = 0
        self._daemon = daemon
        self._memory = memory
        self._parts: defaultdict[str, list[Array]] = defaultdict(list)
        self._charges: list[Charge] = []

    def take(self, part: Arrays) -> Steps[None]:
        yield from ()
        nbytes = _BYTES_PER_KEPT_ARRAY
        for name, array in part.items():
            # A copy, so as not to hold the worker's shared memory.
            self._parts[name].append(array.flatten())
            strings = strings_of(array) if array.dtype.hasobject else []
            nbytes += _BYTES_PER_KEPT_ARRAY + array.nbytes + sum(map(len, strings))
        self.nbytes += nbytes
        if self.nbytes > (limit := self._daemon.settings.max_request_bytes):
            raise Refusal(
                f"the result is over the daemon's max_request_bytes of {limit}; use generate_stream"
            )
        self._charges.append(Charge(self._memory, nbytes, "the generation's result"))

    def joined(self) -> Arrays:
        return {
            name: np.array([b"".join(strings_of(each)[0] for each in parts)], object)
            if all(each.size == 1 and each.dtype.hasobject for each in parts)
            else np.concatenate(parts)
            for name, parts in self._parts.items()
        }
