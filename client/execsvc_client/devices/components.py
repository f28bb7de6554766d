"""The custom device behind a parallel device: a buffer is one ordinary handle on each stream."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from execsvc.devices import CPU
from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.spec import Spec
from execsvc.plugins import CustomDevice, Work, known_type
from execsvc_client.core.streams.inputs import remote_of

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


class Parts:
    __slots__ = ("are_placed", "handles")

    def __init__(self, handles: Sequence[Any], are_placed: bool = True) -> None:
        self.handles = handles
        self.are_placed = are_placed
        """Copies wait for the first use, so that a call which is refused submits nothing."""


class Components(CustomDevice[Parts]):
    """Every step puts one node on each stream, so the daemon knows a step by a node's number."""

    def __init__(self, name: str, streams: Sequence["BaseStream[Any]"], labels: list[str]) -> None:
        self.streams = streams
        self.labels = labels
        self._name = name
        self._lock = threading.RLock()

    def copy_in(self, stream: Any, handle: Any) -> Parts:
        return Parts([handle] * len(self.streams), are_placed=False)

    def copy_out(self, stream: Any, buffer: Parts) -> NoReturn:
        raise InvalidArgumentError(
            f"a value on {self._name} has {len(self.streams)} components, and cannot leave it as "
            "one array; pick one from the parallel device's unpack(x)"
        )

    def gradient_out(self, stream: Any, buffer: Parts) -> Any:
        return self.placed(self.reduce(buffer, "add"))[0]

    def execute(self, stream: Any, work: Work, inputs: Sequence[Any]) -> Sequence[Parts]:
        for at, component in enumerate(self.streams):
            self._check(work, component, _inputs_of(at, inputs))
        for each in inputs:
            if isinstance(each, Parts):
                self.placed(each)
        made = self._step(lambda at, component: work.run(component, _inputs_of(at, inputs)))
        if len(set(map(len, made))) > 1:
            raise InvalidArgumentError(f"{work.name} gives each component another number of arrays")
        return [Parts(handles) for handles in zip(*made, strict=True)]

    def type_of(self, buffer: Parts) -> Any:
        first, *others = types = list(map(known_type, buffer.handles))
        if all(each == first for each in others):
            return first
        if not all(isinstance(x, ArrayType | Spec) and x.dtype == first.dtype for x in types):
            return None
        if any(each.shape is None or len(each.shape) != len(first.shape) for each in types):
            return Spec(first.dtype, None)
        axes = zip(*(each.shape for each in types), strict=True)
        return Spec(first.dtype, [axis[0] if len(set(axis)) == 1 else None for axis in axes])

    def summarise(self, buffer: Parts) -> str:
        pairs = zip(self.labels, self.placed(buffer), strict=True)
        return "components:" + "".join(f"\n  {label}: {part!r}" for label, part in pairs)

    def first_local_device(self, stream: Any) -> str:
        return next((x.device or CPU for x in self.streams if x._link is stream._link), CPU)

    def is_ready(self, buffer: Parts) -> bool:
        return all(part.ready() for part in buffer.handles)

    def placed(self, buffer: Parts) -> Sequence[Any]:
        if not buffer.are_placed:
            buffer.handles, buffer.are_placed = self._copies(buffer.handles), True
        return buffer.handles

    def reduce(self, buffer: Parts, op: str) -> Parts:
        """Each component combines all parts in the same order, and so gets the same bits."""
        types = list(map(known_type, buffer.handles))
        if len({each for each in types if type(each) is ArrayType}) > 1:
            raise InvalidArgumentError(
                f"to be reduced, components need one shape, not {', '.join(map(str, types)):.300}"
            )
        count = len(self.streams)
        everywhere = [Parts(self._copies([part] * count)) for part in buffer.handles]
        return functools.reduce(functools.partial(self._combine, op), everywhere)

    def _combine(self, op: str, left: Parts, right: Parts) -> Parts:
        return Parts(self._step(lambda at, each: each.run(op, left.handles[at], right.handles[at])))

    def _copies(self, handles: Sequence[Any]) -> list[Any]:
        return self._step(lambda at, component: _copy_to(component, handles[at]))

    def _check(self, work: Work, component: Any, inputs: Sequence[Any]) -> None:
        if updated := work.check(component, inputs):
            raise InvalidArgumentError(
                f"{work.name} updates the variable {updated[0]!r}, which on {self._name} every "
                "component would do; return the update, all_reduce it, and assign one component"
            )

    def _step(self, submit: Callable[[int, Any], Any]) -> list[Any]:
        with self._lock:
            # A step that was interrupted between two components has left the numbers uneven.
            most = max(each._lane.submitted for each in self.streams)
            for each in self.streams:
                while each._lane.submitted < most:
                    each.run("zeros", ())
            return [submit(at, component) for at, component in enumerate(self.streams)]


def _inputs_of(at: int, inputs: Sequence[Any]) -> list[Any]:
    return [each.handles[at] if isinstance(each, Parts) else each for each in inputs]


def _copy_to(component: Any, handle: Any) -> Any:
    """The one way by which a value reaches a component. It is a node even if nothing moves."""
    remote = component._copy(remote_of(handle, component._link), component.device)
    return component._handle(component, remote)
