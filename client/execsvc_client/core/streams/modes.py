"""What an op does besides running: a function may be being traced, and tapes may be watching."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from execsvc.ops.op import Op
from execsvc_client.core.limits import Limits

if TYPE_CHECKING:
    from execsvc_client.core.streams.handles import BaseHandle
    from execsvc_client.core.streams.stream import BaseStream
    from execsvc_client.functions.recording import Recording

Backward = Callable[[Sequence["BaseHandle"]], Sequence["BaseHandle | None"]]
"""From a cotangent for each output to a gradient for each input."""


class Observer(Protocol):
    """A tape, or a forward pass. A value is known by `handle._remote`, which `+=` replaces."""

    @property
    def listening(self) -> bool:
        """False once it has ended. A task that was started inside its block may outlive that."""

    def on_op(
        self,
        stream: "BaseStream[Any]",
        op: Op,
        inputs: Sequence[Any],
        attrs: bytes,
        outputs: Sequence["BaseHandle"],
    ) -> None:
        """An input may be a handle, a Python number, or anything that makes an array."""

    def on_read(self, variable: str, output: "BaseHandle") -> None: ...

    def on_custom_gradient(
        self, inputs: Sequence["BaseHandle"], outputs: Sequence["BaseHandle"], backward: Backward
    ) -> None:
        """The outputs come straight from `stop_gradient`, and this is their derivative instead."""


class Mode(NamedTuple):
    recording: "Recording | None" = None
    observers: tuple[Observer, ...] = ()
    """The outermost first."""

    def apply(
        self, stream: "BaseStream[Any]", op: Op, inputs: Sequence[Any], attrs: bytes, limits: Limits
    ) -> Any:
        if self.recording is not None:
            made = self.recording.apply(op, inputs, attrs)
        else:
            with in_mode(Mode()):
                made = stream._apply(op, inputs, attrs, limits)
        outputs = made if op.several else (made,)
        self.tell(lambda observer: observer.on_op(stream, op, inputs, attrs, outputs))
        return made

    def tell(self, news: Callable[[Observer], None]) -> None:
        """The ops that an observer runs on hearing it are seen only by those outside it."""
        for depth, observer in enumerate(self.observers):
            if not observer.listening:
                stop_observing(observer)
                continue
            with in_mode(Mode(self.recording, self.observers[:depth])):
                news(observer)


MODE: ContextVar[Mode | None] = ContextVar("execsvc mode", default=None)
"""None in the usual case, so that an op pays for one lookup. Each thread and task has its own."""


def current_mode() -> Mode:
    return MODE.get() or Mode()


@contextlib.contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    token = MODE.set(mode if mode.recording or mode.observers else None)
    try:
        yield
    finally:
        MODE.reset(token)


def start_observing(observer: Observer) -> None:
    mode = current_mode()
    MODE.set(Mode(mode.recording, (*mode.observers, observer)))


def stop_observing(observer: Observer) -> None:
    """Not by a token, since tapes may end in any order."""
    mode = current_mode()
    others = tuple(each for each in mode.observers if each is not observer)
    MODE.set(Mode(mode.recording, others) if mode.recording or others else None)


def declare_custom_gradient(
    inputs: Sequence["BaseHandle"], outputs: Sequence["BaseHandle"], backward: Backward
) -> None:
    mode = current_mode()
    if mode.recording is not None:
        mode.recording.add_custom_gradient(inputs, outputs, backward)
    mode.tell(lambda observer: observer.on_custom_gradient(inputs, outputs, backward))
