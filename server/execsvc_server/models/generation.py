"""One call of a model's `generate`: parts made a few ahead of their reader, and no further."""

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from execsvc.errors import CancelledError, Error
from execsvc.serving.tensors import Arrays
from execsvc_server.runtime.jobs import Event, Steps

if TYPE_CHECKING:
    from execsvc_server.models.runner import Runner

_PARTS_AHEAD = 4


class Generation:
    """Whoever starts one must `close` it."""

    def __init__(
        self, id: int, inputs: Arrays, parameters: Mapping[str, Any], arrived: float, keeps: object
    ) -> None:
        self.id = id
        self.arrived = arrived
        self.start: tuple[Arrays, Mapping[str, Any]] | None = (inputs, parameters)
        """None once its instance has it."""
        self.runner: Runner | None = None
        self.over = False
        self._keeps = keeps
        self._parts: deque[Arrays] = deque()
        self._error: Error | None = None
        self._moved = Event()

    @property
    def wants_turn(self) -> bool:
        return not self.over and len(self._parts) < _PARTS_AHEAD

    @property
    def has_more(self) -> bool:
        return not self.over or bool(self._parts)

    def next(self) -> Steps[Arrays | None]:
        """Return None after the last part. Cancelling this wait leaves the generation as it is."""
        while not (self._parts or self.over):
            yield self._moved
        if not self._parts:
            if self._error is not None:
                raise self._error.copy()
            return None
        part = self._parts.popleft()
        if self.runner is not None:
            self.runner.wake()
        return part

    def close(self, error: Error | None = None) -> None:
        """Stop it, and drop the parts that were not read."""
        error = error or CancelledError("the generation was cancelled")
        if self._parts:
            self._parts.clear()
            self._error = self._error or error
        self.end(error)

    def add(self, part: Arrays) -> None:
        if not self.over:
            self._parts.append(part)
            self._moved.wake()

    def end(self, error: Error | None) -> None:
        if not self.over:
            self.over, self._error, self._keeps = True, error, None
            if self.runner is not None:
                self.runner.forget(self, error)
            self._moved.wake()
