"""A tape records the ops on the values that it watches, and gives their gradients."""

import functools
import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from execsvc.autodiff.call import Array, Call
from execsvc.devices import CPU
from execsvc.errors import FailedPreconditionError, InvalidArgumentError
from execsvc.ops.op import Op
from execsvc_client.autodiff.backward import Entry, backward, filled
from execsvc_client.autodiff.ops import StreamOps
from execsvc_client.autodiff.slices import accumulate
from execsvc_client.autodiff.values import (
    ValueType,
    call_of,
    is_trainable,
    leaves_along,
    leaves_of,
    may_be_trainable,
    with_leaves,
)
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import (
    Backward,
    current_mode,
    start_observing,
    stop_observing,
)
from execsvc_client.core.streams.placement import CustomName
from execsvc_client.functions.tracers import TracingError
from execsvc_client.functions.variables import BaseVariable

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


class Tape:
    """Made by `stream.tape()`. Inside its `with` block, it records this thread's or task's ops."""

    def __init__(self, stream: "BaseStream[Any]", persistent: bool = False) -> None:
        if not isinstance(persistent, bool):
            raise InvalidArgumentError(f"persistent must be a bool, not {persistent!r:.80}")
        self.persistent = persistent
        self._xp = StreamOps(stream)
        self._recording = current_mode().recording
        self._entries: list[Entry] = []
        # Weak, so that following a value does not keep it in the daemon.
        self._followed: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._reads: dict[str, list[int]] = {}
        self._numbers = itertools.count()
        self._blocks = 0
        self._used = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._check_unused()
        self._check_place()
        if self in current_mode().observers:
            raise FailedPreconditionError("this tape is recording already; nest another tape")
        with self._lock:
            self._blocks += 1
        start_observing(self)
        return self

    def __exit__(self, *_exception: object) -> None:
        with self._lock:
            self._blocks -= 1
        stop_observing(self)

    def __repr__(self) -> str:
        return f"<execsvc tape, {'used' if self._used else f'with {len(self._entries)} ops'}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tape holds handles, and so cannot be pickled")

    @property
    def listening(self) -> bool:
        return self._blocks > 0 and not self._used

    def watch(self, values: Any) -> None:
        """Follow a handle, or a nest of them, from now on. Variables need no watching."""
        self._check_unused()
        self._check_place()
        if self._recording is not None:
            self._recording.watches = True
        for leaf in leaves_of(values):
            _check_source(leaf, "watch")
            if isinstance(leaf, BaseHandle) and (leaf._is_traced or is_trainable(leaf.dtype)):
                self._follow(leaf)

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None) -> Any:
        """Return the gradient of the sum of `target` for each of `sources`, nested as they are.

        Each is a handle, `IndexedSlices`, or None where the source is unconnected or not trainable.
        `output_gradients` is nested like `target`, and weights its elements.
        """
        self._check_unused()
        values = [self._values_of(each) for each in leaves_of(sources)]
        cotangents = self._seeds(target, output_gradients)
        backward(self._xp, self._take_entries(), cotangents, set(itertools.chain(*values)))
        totals = [
            self._total(source, [cotangents[value] for value in each if value in cotangents])
            for source, each in zip(leaves_of(sources), values, strict=True)
        ]
        return with_leaves(sources, [None if each is None else each._snapshot() for each in totals])

    def on_op(
        self,
        stream: "BaseStream[Any]",
        op: Op,
        inputs: Sequence[Any],
        attrs: bytes,
        outputs: Sequence[BaseHandle],
    ) -> None:
        values = [self._value_of(each) for each in inputs]
        if values.count(None) == len(values):
            return
        derivative = op.derivative
        values = [each if derivative.flows_to(op, at) else None for at, each in enumerate(values)]
        wanted = [each is not None for each in values]
        if not any(wanted) or not any(map(may_be_trainable, outputs)):
            return
        call = call_of(op, inputs, attrs, outputs)
        if not derivative.is_constant(call.types):
            kept = _frozen(call.keeping(derivative.reverse_rules(op, wanted)))
            self._record(values, outputs, call.types, functools.partial(_pull_op, kept))

    def on_read(self, variable: str, output: BaseHandle) -> None:
        if (value := self._follow(output)) is not None:
            self._reads.setdefault(variable, []).append(value)

    def on_custom_gradient(
        self, inputs: Sequence[BaseHandle], outputs: Sequence[BaseHandle], backward: Backward
    ) -> None:
        values = [self._value_of(each) for each in inputs]
        if values.count(None) < len(values):
            pull = functools.partial(_pull_custom, backward, list(map(ValueType, outputs)))
            self._record(values, outputs, list(map(ValueType, inputs)), pull)

    def _record(
        self, inputs: list[int | None], outputs: Sequence[BaseHandle], types: Any, pull: Any
    ) -> None:
        values = [self._follow(each) for each in outputs]
        self._entries.append(Entry(inputs, values, types, outputs[0].device, pull))

    def _total(self, source: Any, found: list[Array]) -> Array:
        """A variable may have been read on several devices. Its gradient is on the first."""
        if not found:
            return None
        device = found[0].device
        if isinstance(source, BaseVariable) and type(device) is CustomName:
            device = CPU  # Its read was copied in, and that copy has a derivative too.
        with self._xp.on(device):
            return functools.reduce(accumulate, [self._xp.moved(each, device) for each in found])

    def _follow(self, handle: BaseHandle) -> int | None:
        if not may_be_trainable(handle):
            return None
        return self._followed.setdefault(handle._remote, next(self._numbers))

    def _value_of(self, given: Any) -> int | None:
        return self._followed.get(given._remote) if isinstance(given, BaseHandle) else None

    def _values_of(self, source: Any) -> list[int]:
        _check_source(source, "gradient")
        if isinstance(source, BaseVariable):
            return list(self._reads.get(source.name, ()))
        value = self._value_of(source)
        return [] if value is None else [value]

    def _seeds(self, target: Any, output_gradients: Any) -> dict[int, Array]:
        seeds: dict[int, Array] = {}
        weights = leaves_along(target, output_gradients, "output_gradients")
        for leaf, weight in zip(leaves_of(target), weights, strict=True):
            if not isinstance(leaf, BaseHandle):
                raise InvalidArgumentError(f"a gradient's target is a handle, not {leaf!r:.80}")
            if (value := self._value_of(leaf)) is not None:
                with self._xp.on(leaf.device):
                    seeds[value] = accumulate(seeds.get(value), self._seed(leaf, weight))
        return seeds

    def _seed(self, target: BaseHandle, weight: Any) -> Array:
        like = ValueType(target)
        if weight is not None:
            return self._xp.accept(weight, like, "an output gradient")
        # Not from the target, which a traced function may then never have to compute.
        return self._xp.ones(like.shape, dtype=like.dtype) if like.exact else self._xp.fit(1, like)

    def _take_entries(self) -> list[Entry]:
        if self.persistent:
            return list(self._entries)
        with self._lock:
            self._check_unused()
            entries, self._entries, self._used = self._entries, [], True
        return entries

    def _check_place(self) -> None:
        if current_mode().recording is not self._recording:
            raise TracingError(
                "a tape cannot be entered, or told to watch, across the edge of a traced function; "
                "make the tape inside the function, or call the function inside the tape's block"
            )

    def _check_unused(self) -> None:
        if self._used:
            raise FailedPreconditionError(
                "this tape has given its gradients and freed what it kept; "
                "to use one again, make it with tape(persistent=True)"
            )


def _check_source(leaf: Any, method: str) -> None:
    if not isinstance(leaf, BaseHandle | BaseVariable):
        raise InvalidArgumentError(
            f"tape.{method} takes handles and variables, not {type(leaf).__name__} {leaf!r:.60}; "
            "make a handle with stream.tensor"
        )


def _frozen(call: Call) -> Call:
    """The caller may change its NumPy arrays before the backward pass."""
    inputs = [each.copy() if isinstance(each, np.ndarray) else each for each in call.inputs]
    return call._replace(inputs=inputs)


def _pull_op(
    call: Call, xp: StreamOps, given: Sequence[Array], wanted: Sequence[bool]
) -> Sequence[Array]:
    return call.op.derivative.reverse(xp, xp.with_handles(call), call.as_returned(given), wanted)


def _pull_custom(
    backward: Backward,
    types: Sequence[ValueType],
    xp: StreamOps,
    given: Sequence[Array],
    wanted: Sequence[bool],
) -> Sequence[Array]:
    return backward(filled(xp, given, types))
