"""Carries out the daemon's tasks on an object.

It is written once, as a coroutine. On the blocking face nothing in it ever suspends.
"""

import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NoReturn

from execsvc.errors import Error
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import arrays_from
from execsvc.wire.offers import CLOSE, RUN, START, unpack_plain
from execsvc_client.core.party import Steps
from execsvc_client.core.serving import Offer, is_function
from execsvc_client.hosting.failures import error_for, log_failure
from execsvc_client.hosting.objects import encode_outputs

Drive = Callable[[Steps[Any]], Awaitable[Any]]

_END = object()


class Context:
    """What a model's `generate` is told of the generation."""

    def __init__(self, offer: Offer, generation: int, parameters: dict[str, Any]) -> None:
        self.parameters = parameters
        self._offer = offer
        self._generation = generation
        self._closed = False

    def cancelled(self) -> bool:
        """Whether nobody will read another part."""
        return self._closed or self._generation in self._offer.stopped or self._offer.is_over()


class Host:
    def __init__(self, name: str, model: Any, offer: Offer, drive: Drive, awaits: bool) -> None:
        self._name = name
        self._model = model
        self._offer = offer
        self._drive = drive
        self._awaits = awaits
        self._generations: dict[int, tuple[Any, Context]] = {}

    async def serve(self, signature: Signature, config: Mapping[str, Any]) -> NoReturn:
        try:
            origin = self._model._origin if is_function(self._model) else None
            self._offer.open(self._name, signature, config, origin)
            while True:
                await self._answer(await self._drive(self._offer.next_task()))
        finally:
            self._offer.withdraw()
            async with contextlib.AsyncExitStack() as closing:
                for generation in self._generations:
                    closing.push_async_callback(self._close, generation)

    async def _answer(self, task: tuple[Any, ...]) -> None:
        try:
            outputs = await self._perform(*task)
        except Exception as failure:
            self._offer.refuse(error_for(self._name, failure))
            return
        try:
            body = None if outputs is _END else encode_outputs(outputs)
            await self._drive(self._offer.reply(body))
        except Error as error:
            self._offer.refuse(error)

    async def _perform(self, kind: str, generation: int, inputs: Any, parameters: bytes) -> Any:
        if kind == RUN and is_function(self._model):
            from execsvc_client.functions.offering import infer

            return await self._drive(infer(self._model, arrays_from(inputs, "input")))
        if kind == RUN:
            return await self._settled(self._model(arrays_from(inputs, "input")))
        if kind == CLOSE:
            await self._close(generation)
            return _END
        if kind == START:
            context = Context(self._offer, generation, unpack_plain(parameters))
            parts = await self._settled(self._model.generate(arrays_from(inputs, "input"), context))
            self._generations[generation] = (_iterator_of(parts, self._awaits), context)
        parts = self._generations[generation][0]
        part = await anext(parts, _END) if isinstance(parts, AsyncIterator) else next(parts, _END)
        if part is _END:
            del self._generations[generation]
        return part

    async def _close(self, generation: int) -> None:
        self._offer.stopped.discard(generation)
        if generation not in self._generations:
            return
        parts, context = self._generations.pop(generation)
        context._closed = True
        try:
            if (close := getattr(parts, "aclose", getattr(parts, "close", None))) is not None:
                await self._settled(close())
        except Exception as failure:
            log_failure(self._name, failure, logging.ERROR)

    async def _settled(self, result: Any) -> Any:
        return await result if self._awaits and inspect.isawaitable(result) else result


def _iterator_of(parts: Any, awaits: bool) -> Any:
    if awaits and hasattr(parts, "__aiter__"):
        return aiter(parts)
    if isinstance(parts, Mapping) or not hasattr(parts, "__iter__"):
        raise TypeError(f"generate must yield dicts, but it returned {type(parts).__name__}")
    return iter(parts)
