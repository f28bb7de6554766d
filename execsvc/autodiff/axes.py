"""What several families of rules do along an axis. None of it needs a shape."""

from collections.abc import Callable
from typing import Any

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.ops.shapes import Axes


def key_along(axis: int, part: Any) -> tuple[Any, ...]:
    whole = slice(None)
    return (*(whole,) * axis, part) if axis >= 0 else (..., part, *(whole,) * (-axis - 1))


def cut(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[key_along(axis, slice(start, stop))]


def unreduced(xp: Ops, g: Array, axis: Axes, keepdims: bool) -> Array:
    """Make a reduction's result broadcast against its input."""
    return g if keepdims or axis in (None, 0) else xp.expand_dims(g, axis)


def positions(xp: Ops, like: Type) -> Array:
    """Number the elements of such an array, in C order."""
    if like.exact:
        return xp.reshape_as(xp.arange(like.size), like)
    ones = xp.ones_like(xp.reshape(xp.zeros_as(like), -1), dtype="int64")
    return xp.reshape_as(xp.cumulative_sum(ones) - 1, like)


def ungather(xp: Ops, g: Array, like: Type, gather: Callable[[Array], Array]) -> Array:
    """The adjoint of any function that only picks and repeats elements."""
    zeros = xp.reshape(xp.zeros_as(like), -1)
    return xp.reshape_as(xp.add_at(zeros, gather(positions(xp, like)), g), like)
