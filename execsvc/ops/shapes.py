"""Arithmetic on shapes and axes, for the rules. Nothing here allocates an array."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from numpy.exceptions import AxisError

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None


def broadcast(shapes: Iterable[Shape]) -> Shape:
    # np.broadcast_shapes is slower, and stops at 32 dimensions.
    result: list[int] = []
    for shape in shapes:
        result[:0] = [1] * (len(shape) - len(result))
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                raise ValueError(
                    f"the shapes do not broadcast: axis {axis - len(result)} has "
                    f"lengths {result[axis]} and {length}"
                )
    return tuple(result)


def resolve_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise AxisError(f"axis {axis} is out of range for {ndim} dimension{'s' * (ndim != 1)}")
    return axis % ndim


def resolve_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Return distinct non-negative axes. None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    given = (axes,) if isinstance(axes, int) else axes
    resolved = tuple(resolve_axis(axis, ndim) for axis in given)
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"axes {axes} name an axis twice")
    return resolved


def without_axes(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def replace_axis(shape: Shape, axis: int, lengths: Shape) -> Shape:
    return shape[:axis] + lengths + shape[axis + 1 :]
