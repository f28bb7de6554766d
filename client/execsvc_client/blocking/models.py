"""Models."""

from types import TracebackType
from typing import Any, Self

from execsvc_client.blocking.binding import blocking
from execsvc_client.blocking.driver import run
from execsvc_client.core.limits import Limits, limits_of
from execsvc_client.core.models import BaseModel, GenerationCore, PendingCore
from execsvc_client.core.tokens import BaseToken


class Pending:
    """A request that was submitted."""

    __slots__ = ("_pending",)

    def __init__(self, pending: PendingCore) -> None:
        self._pending = pending

    def result(self) -> dict[str, Any]:
        """Wait for the outputs, under the deadline and token that `submit` was given."""
        outputs: dict[str, Any] = self._pending.at_hand() or run(self._pending.result())
        return outputs

    def cancel(self) -> None:
        self._pending.cancel()


class Generation:
    """An iterator of partial outputs. Leaving its block cancels what is left."""

    def __init__(self, generation: GenerationCore) -> None:
        self._generation = generation
        run(generation.start())

    def close(self) -> None:
        self._generation.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        part: dict[str, Any] | None = run(self._generation.next())
        if part is None:
            raise StopIteration
        return part

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()


class Model(BaseModel):
    """A reference to a model. It pickles, and survives a fork."""

    infer = blocking(BaseModel._infer)
    stats = blocking(BaseModel._stats)

    def submit(
        self,
        inputs: dict[str, Any],
        priority: int | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Pending:
        """Like `infer`, but return once the request is sent, so that many can be in flight."""
        is_plain = priority is None and timeout is None and cancel is None
        if is_plain and (pending := self._model.submit_at_once(inputs)) is not None:
            return Pending(pending)
        return Pending(run(self._model.submit(inputs, priority, limits_of(timeout, cancel))))

    def generate(
        self,
        inputs: dict[str, Any],
        parameters: dict[str, Any] | None = None,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Generation:
        """Stream the parts that the model's `generate` yields. `timeout` covers them all."""
        return Generation(GenerationCore(self._model, inputs, parameters, Limits(timeout, cancel)))
