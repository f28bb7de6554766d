"""An instance at the other end of a native connection."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InternalError,
)
from execsvc.items.codec import encode
from execsvc.serving.config import ModelConfig
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays, item_from
from execsvc.wire.offers import CLOSE, NEXT, RUN, START, pack_plain
from execsvc_server.memory.packing import pack_body
from execsvc_server.models.instance import Instance, InstanceLost
from execsvc_server.net.delivery import Delivery
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import Event, Steps, shielded
from execsvc_server.runtime.turns import Turns

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

Outcome = Arrays | Error | None


class RemoteInstance(Instance, Party):
    """The daemon's side of `model.serve`. It has one task out at a time."""

    def __init__(
        self, connection: "Connection", id: int, signature: Signature, config: ModelConfig
    ) -> None:
        super().__init__()
        self.signature = signature
        self.on_gone: Callable[[], None] = lambda: self.lose(
            CancelledError("the process that served it has withdrawn or gone")
        )
        self._connection = connection
        self._id = id
        self._run_timeout = config.run_timeout
        declared = {**(config.outputs or {}), **(signature.outputs or {})}
        self._byte_outputs = [name for name, spec in declared.items() if spec.dtype.kind == "S"]
        self._delivery = Delivery(connection, id)
        self._turns = Turns()
        self._answered: Event | None = None
        self._outcomes: list[Outcome] = []
        self._generation: int | None = None
        self._withdrawal: Error | None = None
        connection.add(id, self)

    @property
    def busy(self) -> bool:
        return self._answered is not None

    def run(self, inputs: Arrays) -> Steps[Arrays]:
        outputs = yield from self._in_turn(RUN, None, item_from(inputs))
        if outputs is None:
            raise InternalError("the process that serves it sent no outputs")
        return outputs

    def next_part(
        self, generation: int, start: tuple[Arrays, Mapping[str, Any]] | None
    ) -> Steps[Arrays | None]:
        if start is None:
            return (yield from self._in_turn(NEXT, generation))
        parameters = pack_plain(dict(start[1]), "the parameters")
        return (yield from self._in_turn(START, generation, item_from(start[0]), parameters))

    def end_generation(self, generation: int) -> None:
        self._connection.send(("stop", self._id, generation))
        # A task of its own, so that run_timeout covers the generator's finally blocks too.
        shielded(self._in_turn(CLOSE, generation))

    def close(self) -> None:
        self.lose(CancelledError("the daemon no longer needs this instance"))

    def withdraw(self, why: Error) -> None:
        """End the offer, but let a batch that is under way finish."""
        if self._answered is None or self._generation is not None:
            self.lose(why)
        else:
            self._withdrawal = why

    def lose(self, why: Error) -> None:
        if self.lost.happened:
            return
        self.why_lost = str(why)
        self._delivery.end()
        self._connection.forget(self._id, self)
        if not self._connection.closed:
            self._connection.send_error(self._id, why)
        self.lost.set()
        if self._answered is not None:
            self._answered.set()

    def on_result(self, outcome: Outcome) -> None:
        if self._answered is None:
            self.lose(
                FailedPreconditionError("the process that serves it sent a result for no task")
            )
            return
        self._outcomes.append(outcome)
        if self._withdrawal is not None:
            self.lose(self._withdrawal)  # Before its runner goes on, and takes another batch.
        else:
            self._answered.set()

    def end(self) -> None:
        self.on_gone()

    def fail(self, error: Error) -> bool:
        """Its result was refused: for want of memory, say."""
        self.on_result(error)
        return True

    def _in_turn(
        self, kind: str, generation: int | None, inputs: Any = None, parameters: bytes = b""
    ) -> Steps[Arrays | None]:
        return self._turns.take(self._task((kind, generation, inputs, parameters), generation))

    def _task(self, task: tuple[Any, ...], generation: int | None) -> Steps[Arrays | None]:
        self._check_alive()
        connection = self._connection
        arena, budget = connection.bodies.arena, connection.daemon.budget
        payload = yield from pack_body(encode(task), arena, budget, connection.reactor)
        self._check_alive()
        self._delivery.send([payload])
        del payload
        return (yield from self._result(generation))

    def _result(self, generation: int | None) -> Steps[Arrays | None]:
        self._answered, self._generation = Event(), generation
        limit, reactor = self._run_timeout, self._connection.reactor
        timer = None if limit is None else reactor.later(limit, self._give_up)
        yield self._answered
        self._answered = None
        if timer is not None:
            timer.cancel()
        if not self._outcomes:
            raise InstanceLost(self.why_lost)
        if isinstance(outcome := self._outcomes.pop(), Error):
            raise outcome.copy()
        return outcome and self._with_text_encoded(outcome)

    def _with_text_encoded(self, outputs: Arrays) -> Arrays:
        """Triton's configuration has one type for both, so a model may well return text."""
        for name in self._byte_outputs:
            if name in outputs and (array := outputs[name]).dtype.kind == "T":
                encoded = [text.encode() for text in array.ravel().tolist()]
                outputs[name] = np.array(encoded, object).reshape(array.shape)
        return outputs

    def _give_up(self) -> None:
        limit = f"run_timeout of {self._run_timeout:g} s"
        self.lose(DeadlineExceededError(f"a call outlasted its {limit}"))

    def _check_alive(self) -> None:
        if self.lost.happened:
            raise InstanceLost(self.why_lost)
