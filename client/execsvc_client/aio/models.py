"""Models."""

from types import TracebackType
from typing import Any, Self

from execsvc_client.aio.binding import awaited
from execsvc_client.aio.driver import run
from execsvc_client.blocking.models import Model
from execsvc_client.core.limits import Limits, limits_of
from execsvc_client.core.models import BaseModel, GenerationCore, PendingCore
from execsvc_client.core.tokens import BaseToken


class AsyncPending:
    """A request that was submitted."""

    __slots__ = ("_pending",)

    def __init__(self, pending: PendingCore) -> None:
        self._pending = pending

    async def result(self) -> dict[str, Any]:
        """Wait for the outputs, under the deadline and token that `submit` was given."""
        outputs: dict[str, Any] = await run(self._pending.result())
        return outputs

    def cancel(self) -> None:
        self._pending.cancel()


class AsyncGeneration:
    """An iterator of partial outputs. Leaving its block cancels what is left."""

    def __init__(self, generation: GenerationCore) -> None:
        self._generation = generation

    def close(self) -> None:
        self._generation.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> dict[str, Any]:
        part: dict[str, Any] | None = await run(self._generation.next())
        if part is None:
            raise StopAsyncIteration
        return part

    async def __aenter__(self) -> Self:
        await run(self._generation.start())
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()


class AsyncModel(BaseModel):
    """A reference to a model. It unpickles as a blocking one."""

    infer = awaited(BaseModel._infer)
    stats = awaited(BaseModel._stats)

    async def submit(
        self,
        inputs: dict[str, Any],
        priority: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> AsyncPending:
        """Like `infer`, but return once the request is sent, so that many can be in flight."""
        return AsyncPending(
            await run(self._model.submit(inputs, priority, limits_of(timeout, cancel)))
        )

    def generate(
        self,
        inputs: dict[str, Any],
        parameters: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> AsyncGeneration:
        """Stream the parts that the model's `generate` yields. `timeout` covers them all."""
        return AsyncGeneration(
            GenerationCore(self._model, inputs, parameters, Limits(timeout, cancel))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return (Model, (self._model,))
