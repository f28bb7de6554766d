"""ModelStreamInfer: many requests on one call, each with one response or a generation's."""

import asyncio
import contextlib
import functools
from collections.abc import Coroutine
from typing import NoReturn

import grpc

from execsvc.errors import Error
from execsvc.serving.tensors import Arrays
from execsvc_server.daemon import Daemon
from execsvc_server.grpc.bridge import Bridge
from execsvc_server.grpc.inference import Inference
from execsvc_server.grpc.ledger import Exchange, Ledger
from execsvc_server.grpc.messages import Context, Message, details_of, parse, protocol
from execsvc_server.runtime.jobs import as_error

_MAX_UNANSWERED = 1024
# A refusal waits for its turn uncharged, so it must not keep much of its request.
_MAX_ECHOED = 1024


class _Turn:
    """Keeps single responses in the order of their requests, as Triton does."""

    def __init__(self, before: "_Turn | None") -> None:
        self._before = before
        self._over = asyncio.Event()

    async def wait(self) -> None:
        if self._before is not None:
            await self._before._over.wait()
            self._before = None

    def end(self) -> None:
        self._over.set()


class Stream:
    def __init__(
        self,
        daemon: Daemon,
        bridge: Bridge,
        ledger: Ledger,
        context: Context,
        call: Exchange,
        errors_end_it: bool,
    ) -> None:
        self._daemon = daemon
        self._bridge = bridge
        self._context = context
        self._ledger = ledger
        self._call = call
        self._errors_end_it = errors_end_it
        self._room = asyncio.Semaphore(_MAX_UNANSWERED)
        self._writing = asyncio.Lock()  # gRPC takes one write at a time.
        self._last_turn: _Turn | None = None

    async def serve(self) -> None:
        """Until the client has sent its last request, and has had every response."""
        failure = None
        try:
            async with asyncio.TaskGroup() as self._tasks:
                while await self._accept_one():
                    await self._room.acquire()
        except* Error as errors:
            failure = as_error(errors.exceptions[0])
        except* grpc.aio.BaseError:
            pass  # The client has gone.
        if failure is not None:
            raise failure

    def end(self, error: Error) -> None:
        with contextlib.suppress(RuntimeError):  # It is ending already.
            self._tasks.create_task(self._end_with(error))

    async def _accept_one(self) -> bool:
        data = await self._context.read()
        if not isinstance(data, bytes):
            return False
        assert self._call.caller is not None
        exchange = Exchange(self._call.method, "")
        try:
            self._ledger.open(exchange, self._call.caller)
        except Error as error:
            # Even its refusal would have to wait for its turn.
            await self._end_with(error)
        turn = self._last_turn = _Turn(self._last_turn)
        task = self._tasks.create_task(self._work_for(data, exchange, turn))
        task.add_done_callback(functools.partial(self._forget, exchange))
        return True

    def _work_for(
        self, data: bytes, exchange: Exchange, turn: _Turn
    ) -> Coroutine[None, None, None]:
        request = protocol.ModelInferRequest()
        try:
            request = parse(type(request), data, self._daemon.settings.max_request_bytes)
            exchange.id = request.id[:_MAX_ECHOED] or self._call.id
            self._ledger.start_work(exchange)
            seconds_left = self._context.time_remaining()
            inference = Inference(self._daemon, exchange, request, len(data), seconds_left)
        except Error as error:
            return self._refuse(*_names_in(request), exchange, as_error(error), turn)
        return self._answer(*_names_in(request), exchange, inference, turn)

    def _forget(self, exchange: Exchange, _task: object) -> None:
        self._ledger.close(exchange)
        self._room.release()

    async def _answer(
        self, id: str, model: str, exchange: Exchange, inference: Inference, turn: _Turn
    ) -> None:
        error = None
        try:
            outputs = await self._bridge.run(inference.start(may_generate=True), inference.deadline)
            if outputs is None:
                self._tasks.create_task(self._pass(turn))
                await self._send_parts(inference)
                return
            await turn.wait()
            await self._send(_response(inference, outputs), final=True)
            turn.end()
        except Error as failure:
            error = as_error(failure)
        finally:
            self._bridge.post(functools.partial(inference.close, error))
        if error is not None:
            del inference
            await self._refuse(id, model, exchange, error, turn)

    async def _send_parts(self, inference: Inference) -> None:
        # The next part is taken only once gRPC has room for this one, which holds the model back.
        while (part := await self._bridge.run(inference.next_part())) is not None:
            await self._send(_response(inference, part), final=False)
        if inference.parameters.get("triton_enable_empty_final_response"):
            await self._send(_response(inference, {}), final=True)

    async def _refuse(
        self, id: str, model: str, exchange: Exchange, error: Error, turn: _Turn
    ) -> None:
        await turn.wait()
        if self._errors_end_it:
            self._call.id = self._call.id or id
            await self._end_with(error)
        self._ledger.log_failure(exchange, error, "")
        response = protocol.ModelStreamInferResponse(error_message=details_of(error))
        response.infer_response.id, response.infer_response.model_name = id, model
        await self._send(response, final=True)
        turn.end()

    async def _end_with(self, error: Error) -> NoReturn:
        # Never released: a status cannot be sent while a write is under way.
        await self._writing.acquire()
        raise error

    async def _pass(self, turn: _Turn) -> None:
        await turn.wait()
        turn.end()

    async def _send(self, response: Message, final: bool) -> None:
        response.infer_response.parameters["triton_final_response"].bool_param = final
        async with self._writing:
            await self._context.write(response.SerializeToString())


def _names_in(request: Message) -> tuple[str, str]:
    return request.id[:_MAX_ECHOED], request.model_name[:_MAX_ECHOED]


def _response(inference: Inference, outputs: Arrays) -> Message:
    response = protocol.ModelStreamInferResponse()
    inference.response(outputs, into=response.infer_response)
    return response
