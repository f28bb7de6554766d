"""The service's methods, as handlers on gRPC's loop."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import grpc
from google.protobuf import json_format

from execsvc.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    UnimplementedError,
)
from execsvc_server.daemon import Daemon
from execsvc_server.grpc import administration
from execsvc_server.grpc.bridge import Bridge
from execsvc_server.grpc.callers import Callers
from execsvc_server.grpc.gate import Gate
from execsvc_server.grpc.inference import Inference
from execsvc_server.grpc.ledger import Exchange, Ledger
from execsvc_server.grpc.messages import Context, Message, abort, parse, protocol
from execsvc_server.grpc.streaming import Stream
from execsvc_server.inference_protocol.request_log import clean_id
from execsvc_server.net.access import STOPPING
from execsvc_server.runtime.jobs import as_error

_SERVICE = protocol.DESCRIPTOR.services_by_name["GRPCInferenceService"]
_HEALTH_PROBES = ("ServerLive", "ServerReady")
_SECONDS_TO_SEND = 120
_REQUEST_ID = "x-request-id"

Respond = Callable[[Context, Exchange, Mapping[str, str]], Awaitable[bytes | None]]


class Service:
    def __init__(self, daemon: Daemon, bridge: Bridge) -> None:
        self._daemon = daemon
        self._bridge = bridge
        self._gate = Gate(daemon.settings)
        self._callers = Callers(daemon, bridge)
        self._ledger = Ledger(daemon)
        self._streams: set[Stream] = set()

    def in_flight(self) -> int:
        return self._ledger.in_flight

    def end_streams(self) -> None:
        for stream in self._streams:
            stream.end(STOPPING.copy())

    def handler(self) -> grpc.GenericRpcHandler:
        handlers = {method.name: self._handler_for(method) for method in _SERVICE.methods}
        return grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)

    def _handler_for(self, method: Any) -> "grpc.RpcMethodHandler[bytes, bytes]":
        # Each reads its own request, as if from a stream, which is the same on the wire. gRPC
        # would otherwise take in all of it before the secret was checked, however slowly it came.
        if method.name == "ModelStreamInfer":
            return grpc.stream_stream_rpc_method_handler(self._guarded(method.name, self._stream))
        respond = functools.partial(self._administer, method)
        return grpc.stream_unary_rpc_method_handler(
            self._guarded(method.name, self._infer if method.name == "ModelInfer" else respond)
        )

    def _guarded(self, method: str, respond: Respond) -> Any:
        async def handle(_requests: object, context: Context) -> bytes | None:
            metadata: Any = dict(tuple(context.invocation_metadata() or ()))
            exchange = Exchange(method, metadata.get(_REQUEST_ID, ""))
            try:
                if exchange.id:
                    context.set_trailing_metadata(((_REQUEST_ID, clean_id(exchange.id)),))
                if method not in _HEALTH_PROBES:
                    self._gate.check(method, metadata)
                    await self._open(exchange, context.peer())
                return await respond(context, exchange, metadata)
            except Exception as failure:
                error = as_error(failure)
            # Out here, so that the abort does not keep the failure's frames and their tensors.
            id = self._ledger.log_failure(exchange, error, context.peer())
            context.set_trailing_metadata(((_REQUEST_ID, id),))
            await abort(context, error)

        return handle

    async def _open(self, exchange: Exchange, peer: str) -> None:
        while (caller := self._callers.by_peer.get(peer)) is None:
            await self._callers.admit(peer)
        self._ledger.open(exchange, caller)
        # gRPC sends the response in this same task, after the handler has returned.
        task = asyncio.current_task()
        assert task is not None
        task.add_done_callback(functools.partial(self._ledger.close, exchange))

    async def _stream(self, context: Context, call: Exchange, metadata: Mapping[str, str]) -> None:
        if self._daemon.stopping:
            raise STOPPING.copy()
        errors_end_it = metadata.get("triton_grpc_error") == "true"
        stream = Stream(self._daemon, self._bridge, self._ledger, context, call, errors_end_it)
        self._streams.add(stream)
        try:
            await stream.serve()
        finally:
            self._streams.remove(stream)

    async def _infer(self, context: Context, exchange: Exchange, _metadata: object) -> bytes:
        self._ledger.start_work(exchange)
        inference = Inference(
            self._daemon,
            exchange,
            *await self._read(context, protocol.ModelInferRequest),
            context.time_remaining(),
        )
        outputs = await self._bridge.run(inference.start(may_generate=False), inference.deadline)
        data: bytes = inference.response(outputs or {}).SerializeToString()
        return data

    async def _administer(
        self, method: Any, context: Context, exchange: Exchange, _metadata: object
    ) -> bytes:
        if method.name not in administration.METHODS:
            raise UnimplementedError(
                f"{method.name} belongs to an extension of Triton's that execsvc does not have"
            )
        if method.name.startswith("Repository"):
            self._ledger.start_work(exchange)
        request = None
        # A probe needs no secret, so it must not be able to take memory. Its request is empty.
        if method.name not in _HEALTH_PROBES:
            request, _ = await self._read(context, getattr(protocol, method.input_type.name))
        fields = await self._bridge.run(administration.answer(self._daemon, method.name, request))
        response = getattr(protocol, method.output_type.name)()
        data: bytes = json_format.ParseDict(fields, response).SerializeToString()
        return data

    async def _read(self, context: Context, kind: Any) -> tuple[Message, int]:
        try:
            async with asyncio.timeout(_SECONDS_TO_SEND):
                data = await context.read()
        except TimeoutError:
            raise DeadlineExceededError(
                f"the request did not arrive within {_SECONDS_TO_SEND} s"
            ) from None
        if not isinstance(data, bytes):
            raise InvalidArgumentError(f"the call ended without a {kind.__name__}")
        return parse(kind, data, self._daemon.settings.max_request_bytes), len(data)
