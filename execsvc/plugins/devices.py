"""What a custom device implements. It lives in a client, and works through ordinary streams."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

Buffer = TypeVar("Buffer")


class Work(Protocol):
    """One call of an op or of a traced function, apart from its inputs."""

    @property
    def name(self) -> str: ...

    def check(self, stream: Any, inputs: Sequence[Any]) -> Sequence[str]:
        """Raise what `run` would, but submit nothing. Return the variables that it would update."""

    def run(self, stream: Any, inputs: Sequence[Any]) -> Sequence[Any]:
        """Submit it, on ordinary handles and Python numbers. Return a handle for each output."""


class CustomDevice(ABC, Generic[Buffer]):
    """A buffer is whatever the device keeps for one value, and never changes.

    `stream` is the caller's, and runs ordinary ops while a method has it. No method may wait.
    """

    @abstractmethod
    def copy_in(self, stream: Any, handle: Any) -> Buffer: ...

    @abstractmethod
    def copy_out(self, stream: Any, buffer: Buffer) -> Any:
        """Return an ordinary handle."""

    @abstractmethod
    def execute(self, stream: Any, work: Work, inputs: Sequence[Any]) -> Sequence[Buffer]:
        """Return a buffer for each output. An input is a buffer or a Python number."""

    @abstractmethod
    def type_of(self, buffer: Buffer) -> Any:
        """Return an `ArrayType`, or as much of one as is known: see `known_type`."""

    @abstractmethod
    def summarise(self, buffer: Buffer) -> str:
        """Return the text for a handle's repr."""

    def pins(self, name: str) -> bool:
        """Whether that op or function runs here if an input is here. If not, that is copied out."""
        return True

    def is_ready(self, buffer: Buffer) -> bool:
        return True

    def gradient_out(self, stream: Any, buffer: Buffer) -> Any:
        """Given the gradient of what `copy_in` made, return that of what it was given."""
        return self.copy_out(stream, buffer)

    def release(self, buffer: Buffer) -> None:
        """Called once for each buffer, at the first use or sync after its last handle has gone."""


def known_type(handle: Any) -> Any:
    """Return a handle's `ArrayType` without waiting; a `Spec` or None if it depends on the data."""
    return handle._remote.known
