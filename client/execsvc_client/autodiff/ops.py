"""Runs the ops of derivative rules on one stream, or records them if a function is being traced."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.autodiff.call import Array, Call
from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.ops.conforming import summed_axes
from execsvc.ops.op import Op
from execsvc.ops.promotion import is_number
from execsvc_client.autodiff.slices import IndexedSlices, accumulate, dense
from execsvc_client.autodiff.values import NUMBERS, ValueType
from execsvc_client.core.limits import UNLIMITED
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.modes import current_mode
from execsvc_client.core.streams.placement import CustomName, forced

if TYPE_CHECKING:
    from execsvc_client.core.streams.stream import BaseStream

_ANYWHERE = contextlib.nullcontext()


class StreamOps:
    """The `Ops` of `execsvc.autodiff.call`."""

    def __init__(self, stream: "BaseStream[Any]") -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Callable[..., Array]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self.stream.run, name)

    def apply(self, op: Op, inputs: Sequence[Array], attrs: bytes) -> Any:
        return self.stream._apply(op, inputs, attrs, UNLIMITED)

    def on(self, device: str) -> contextlib.AbstractContextManager[None]:
        """Run a block's ops there. No policy judges copies that the user did not write."""
        link = self.stream._link
        return forced(device, link) if link.uses_devices else _ANYWHERE

    def moved(self, x: Array, device: str) -> Array:
        """Return a gradient or a tangent on that device."""
        if not self.stream._link.uses_devices or x.device == device:
            return x
        if type(x.device) is CustomName and current_mode().recording is None:
            from execsvc_client.devices.moving import gradient_out

            return gradient_out(self.stream, dense(x), device)
        if isinstance(x, IndexedSlices):
            return x._moved(device)
        return self.stream._move(x, device)

    def add_to(self, total: Array, term: Array, like: Any) -> Array:
        """Return `total` plus a gradient for `like`, which is fitted where it is and then moved."""
        if not self.stream._link.uses_devices:
            return accumulate(total, self.fit(term, like))
        with self.on(term.device if isinstance(term, BaseHandle) else like.device):
            term = self.fit(term, like)
        with self.on(like.device):
            return accumulate(total, self.moved(term, like.device))

    def zeros_for(self, like: ValueType) -> Array:
        """Return the gradient of a value that nothing depends on."""
        with self.on(like.device):
            return self.zeros_as(like)

    def type_of(self, x: Array) -> ValueType:
        return ValueType(x)

    def conj(self, x: Array) -> Array:
        if type(x) in NUMBERS:
            return x.conjugate()
        return self.stream.run("conj", x) if ValueType(x).may_be_complex else x

    def adjoint(self, x: Array) -> Array:
        return self.conj(self.matrix_transpose(x))

    def alias(self, x: Array) -> Array:
        """Return the same array as a value of its own. It is a view, and needs no shape."""
        return self.broadcast_arrays(x)[0]

    def fit(self, x: Array, like: Any) -> Array:
        if isinstance(x, IndexedSlices):
            return x
        x = self._as_handle(x)
        known = x._remote.known
        if type(known) is not ArrayType or not like.exact:
            return self._fit_later(x, like)
        if known == like.known:
            return x
        if axes := summed_axes(known.shape, like.shape):
            extra = len(known.shape) - like.ndim
            x = self.sum(x, axis=axes, keepdims=axes[-1] >= extra)
            if x.ndim > like.ndim:
                x = self.reshape(x, x.shape[extra:])
        if known.dtype.kind == "c" and like.dtype.kind != "c":
            x = self.real(x)
        if x.dtype != like.dtype:
            x = self.astype(x, like.dtype)
        return x if x.shape == like.shape else self.broadcast_to(x, like.shape)

    def zeros_as(self, like: Any) -> Array:
        return (
            self.zeros(like.shape, dtype=like.dtype) if like.exact else self.zeros_like(like.value)
        )

    def reshape_as(self, x: Array, like: Any) -> Array:
        if not like.exact:
            return self.reshape_like(x, like.value)
        known = ValueType(x)
        return x if known.exact and known.shape == like.shape else self.reshape(x, like.shape)

    def slices(self, indices: Array, values: Array, like: Any) -> Array:
        return IndexedSlices(self, indices, values, like)

    def with_handles(self, call: Call) -> Call:
        """Rules may then use any operator on an input that was given as a NumPy array."""
        inputs = [self.stream.tensor(x) if isinstance(x, np.ndarray) else x for x in call.inputs]
        return call._replace(inputs=inputs)

    def accept(self, given: Any, like: ValueType, what: str, spreads: bool = True) -> Array:
        """Check a gradient or tangent from the user, and fit it. If `spreads`, a scalar will do."""
        with self.on(like.device):
            handle = self._as_handle(dense(given))
        found = ValueType(handle)
        if found.exact and like.exact:
            loses = found.may_be_complex and not like.may_be_complex
            fits = found.shape == like.shape or (spreads and not found.shape)
            if not fits or loses or not is_number(found.dtype):
                raise InvalidArgumentError(f"{what} is {found.known}, for a value of {like.known}")
        with self.on(like.device):
            return self.fit(self.moved(handle, like.device), like)

    def _as_handle(self, x: Any) -> Any:
        return x if isinstance(x, BaseHandle) else self.stream.tensor(x)

    def _fit_later(self, x: Array, like: ValueType) -> Array:
        """Leave it to the daemon, which will know the shapes."""
        model = like.value
        if like.exact:
            model = self.broadcast_to(self.zeros((), dtype=like.dtype), like.shape)
        fitted = self.conform_like(x, model)
        fitted._remote.known = like.known
        return fitted
