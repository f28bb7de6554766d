"""Forward mode: an op on a value with a tangent is followed at once by the ops for its own."""

import copy
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from execsvc.autodiff.call import Array
from execsvc.errors import InvalidArgumentError
from execsvc.ops.op import Op
from execsvc_client.autodiff.ops import StreamOps
from execsvc_client.autodiff.slices import accumulate, dense
from execsvc_client.autodiff.tape import Tape
from execsvc_client.autodiff.values import (
    ValueType,
    call_of,
    is_trainable,
    leaves_along,
    leaves_of,
    map_leaves,
    may_be_trainable,
    with_leaves,
)
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import Backward, start_observing, stop_observing

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream


def jvp(
    stream: "BaseStream[Any]", fn: Callable[..., Any], primals: Any, tangents: Any
) -> tuple[Any, Any]:
    if not callable(fn):
        raise InvalidArgumentError(f"jvp needs a callable, not {fn!r:.80}")
    if not isinstance(primals, tuple | list):
        raise InvalidArgumentError(
            f"primals is a tuple or list of the function's arguments, not {primals!r:.80}"
        )
    forward = ForwardPass(stream)
    pairs = zip(leaves_of(primals), leaves_along(primals, tangents, "tangents"), strict=True)
    arguments = with_leaves(primals, [forward.seed(primal, tangent) for primal, tangent in pairs])
    start_observing(forward)
    try:
        results = map_leaves(dense, fn(*arguments))
    finally:
        forward.listening = False
        stop_observing(forward)
    return results, map_leaves(forward.result_for, results)


class ForwardPass:
    def __init__(self, stream: "BaseStream[Any]") -> None:
        self.listening = True
        self._xp = StreamOps(stream)
        # Weak, so that a tangent goes with its value.
        self._tangents: weakref.WeakKeyDictionary[object, Array] = weakref.WeakKeyDictionary()

    def seed(self, primal: Any, tangent: Any) -> Any:
        """Return the argument that the function is to get."""
        if tangent is None:
            return primal._snapshot() if isinstance(primal, BaseHandle) else primal
        # A value of its own, since the same handle may be given twice, or captured as a constant.
        own = copy.copy(primal) if self._is_placed(primal) else self._xp.alias(primal)
        if own._is_traced or is_trainable(own.dtype):
            self._set(own, self._xp.accept(tangent, ValueType(own), "a tangent"))
        return own

    def result_for(self, output: Any) -> Array:
        if not isinstance(output, BaseHandle) or not may_be_trainable(output):
            return None
        tangent = self._tangent_of(output)
        return self._xp.zeros_for(ValueType(output)) if tangent is None else tangent._snapshot()

    def on_op(
        self,
        stream: "BaseStream[Any]",
        op: Op,
        inputs: Sequence[Any],
        attrs: bytes,
        outputs: Sequence[BaseHandle],
    ) -> None:
        tangents = [self._tangent_of(each) for each in inputs]
        if all(each is None for each in tangents):
            return
        derivative, xp = op.derivative, StreamOps(stream)
        tangents = [t if derivative.flows_to(op, at) else None for at, t in enumerate(tangents)]
        if all(each is None for each in tangents) or not any(map(may_be_trainable, outputs)):
            return
        call = call_of(op, inputs, attrs, outputs)
        if derivative.is_constant(call.types):
            return
        with xp.on(outputs[0].device):
            terms = derivative.forward(xp, xp.with_handles(call), tangents)
            rows = [term if op.several else (term,) for term in terms if term is not None]
            for output, like, *column in zip(outputs, call.out_types, *rows, strict=True):
                total = functools.reduce(accumulate, column, None)
                if total is not None and may_be_trainable(output):
                    self._set(output, xp.moved(xp.fit(total, like), like.device))

    def on_read(self, variable: str, output: BaseHandle) -> None:
        """A variable is no primal, so it is a constant here."""

    def on_custom_gradient(
        self, inputs: Sequence[BaseHandle], outputs: Sequence[BaseHandle], backward: Backward
    ) -> None:
        """`backward` is linear in its cotangents, so its own gradient is the forward rule."""
        tangents = [self._tangent_of(each) for each in inputs]
        if all(each is None for each in tangents):
            return
        cotangents = [self._xp.zeros_for(ValueType(each)) for each in outputs]
        with Tape(self._xp.stream) as tape, self._xp.on(outputs[0].device):
            tape.watch(cotangents)
            gradients = backward([each._snapshot() for each in cotangents])
        pairs = zip(gradients, tangents, strict=True)
        both = [(g, t) for g, t in pairs if g is not None and t is not None]
        found = tape.gradient([g for g, _ in both], cotangents, [t for _, t in both])
        for output, tangent in zip(outputs, found, strict=True):
            if tangent is not None:
                self._set(output, dense(tangent))

    def _is_placed(self, primal: Any) -> bool:
        """Whether an op would risk moving it to the stream's device."""
        return isinstance(primal, BaseHandle) and self._xp.stream._link.uses_devices

    def _set(self, value: BaseHandle, tangent: Array) -> None:
        if may_be_trainable(value):
            self._tangents[value._remote] = tangent._snapshot()

    def _tangent_of(self, given: Any) -> Array:
        return self._tangents.get(given._remote) if isinstance(given, BaseHandle) else None
