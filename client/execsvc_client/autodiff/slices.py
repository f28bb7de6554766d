"""The sparse gradient that `take` along axis 0 gives."""

from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc_client.autodiff.values import NUMBERS, ValueType

if TYPE_CHECKING:
    from execsvc_client.autodiff.ops import StreamOps


class IndexedSlices:
    """An array of zeros to whose row `indices[i]` is added `values[i]`. Indices may repeat.

    Adding two of them, or scaling one by a scalar, gives another.
    """

    __slots__ = ("_like", "_xp", "indices", "values")

    # NumPy then leaves `scalar * slices` to us.
    __array_ufunc__ = None

    def __init__(self, xp: "StreamOps", indices: Any, values: Any, like: ValueType) -> None:
        self.indices = indices
        self.values = values
        self._xp = xp
        self._like = like

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the dense array."""
        return self._like.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._like.dtype

    @property
    def device(self) -> str:
        device: str = self.values.device
        return device

    def dense(self) -> Any:
        """Return a handle of the whole array."""
        with self._xp.on(self.device):
            return self._added_to(self._xp.zeros_as(self._like))

    def __repr__(self) -> str:
        return f"<execsvc indexed slices of {self._like.known}>"

    def __array__(self, *_args: Any, **_kwargs: Any) -> Any:
        raise InvalidArgumentError(f"{self!r} is no array; use its dense()")

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, IndexedSlices):
            return self.dense() + other
        if self._like.exact and other._like.exact and self._like.known != other._like.known:
            raise InvalidArgumentError(f"cannot add {self!r} and {other!r}")
        with self._xp.on(self.device):
            indices = self._xp.concat([self.indices, other.indices])
            values = self._xp.concat([self.values, other.values])
        return IndexedSlices(self._xp, indices, values, self._like)

    def __mul__(self, factor: Any) -> Any:
        if type(factor) not in NUMBERS and getattr(factor, "ndim", None) != 0:
            return self.dense() * dense(factor)
        values = self.values * factor
        if values.dtype != self.dtype:
            return self.dense() * factor
        return IndexedSlices(self._xp, self.indices._snapshot(), values, self._like)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, IndexedSlices) else self.dense() - other

    def __rsub__(self, other: Any) -> Any:
        return other - self.dense()

    def __truediv__(self, divisor: Any) -> Any:
        return self.dense() / dense(divisor)

    def __pow__(self, exponent: Any) -> Any:
        return self.dense() ** dense(exponent)

    def _added_to(self, array: Any) -> Any:
        return self._xp.fit(self._xp.add_at(array, self.indices, self.values), self._like)

    def _moved(self, device: str) -> "IndexedSlices":
        indices, values = (self._xp.moved(each, device) for each in (self.indices, self.values))
        return IndexedSlices(self._xp, indices, values, self._like)

    def _snapshot(self) -> "IndexedSlices":
        indices, values = self.indices._snapshot(), self.values._snapshot()
        return IndexedSlices(self._xp, indices, values, self._like)


def dense(gradient: Any) -> Any:
    return gradient.dense() if isinstance(gradient, IndexedSlices) else gradient


def accumulate(total: Any, term: Any) -> Any:
    """Add two gradients of one value. Either may be None or sparse."""
    if total is None or term is None:
        return term if total is None else total
    if isinstance(total, IndexedSlices) == isinstance(term, IndexedSlices):
        return total + term
    return total._added_to(term) if isinstance(total, IndexedSlices) else term._added_to(total)
