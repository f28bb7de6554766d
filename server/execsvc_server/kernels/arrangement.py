"""Kernels that reshape, join, split, select and sort."""

from typing import Any

import numpy as np

from execsvc.ops.keys import Key, Placeholder
from execsvc.ops.shapes import Axes, Shape, broadcast, replace_axis
from execsvc_server.kernels.kernel import (
    Array,
    Kernel,
    Namespace,
    from_namespace,
    ordering,
    release_base,
)


def _index(x: Array, key: tuple[Any, ...]) -> Array:
    # An ellipsis makes NumPy return a 0-d array for a scalar, but slows it on an index array.
    if any(part is ... or getattr(part, "ndim", 0) for part in key):
        return x[key]
    return x[(*key, ...)]


def _index_along(x: Array, axis: int, index: Array) -> Array:
    return _index(x, (*[slice(None)] * (axis % x.ndim), index))


def _reshape(xp: Namespace, x: Array, *, shape: Shape, copy: bool | None) -> Array:
    # Tensors are immutable, so nobody could tell a copy from a view.
    return xp.reshape(x, shape)


def _flip(xp: Namespace, x: Array, *, axis: Axes) -> Array:
    return xp.flip(x, axis=axis) if x.ndim else x


def _broadcast_to(xp: Namespace, x: Array, *, shape: Shape) -> Array:
    view = xp.broadcast_to(x, shape)
    return release_base(view, x) if 0 in shape else view


def _broadcast_arrays(xp: Namespace, *arrays: Array) -> list[Array]:
    shape = broadcast(array.shape for array in arrays)
    return [_broadcast_to(xp, array, shape=shape) for array in arrays]


def _concat(xp: Namespace, *arrays: Array, axis: int | None) -> Array:
    return xp.concat(arrays, axis=axis)


def _stack(xp: Namespace, *arrays: Array, axis: int) -> Array:
    return xp.stack(arrays, axis=axis)


def _unstack(xp: Namespace, x: Array, *, axis: int) -> list[Array]:
    return [release_base(_index_along(x, axis, index), x) for index in range(x.shape[axis])]


def _getitem(xp: Namespace, x: Array, *indices: Array, key: Key) -> Array:
    if key and isinstance(key[0], str):
        return release_base(x[key[0]], x)
    if not indices:
        return release_base(_index(x, key), x)
    inputs = iter(indices)
    return _index(x, tuple(next(inputs) if part is Placeholder.INPUT else part for part in key))


def _take(xp: Namespace, x: Array, indices: Array, *, axis: int | None) -> Array:
    if axis is None:
        x, axis = xp.reshape(x, (-1,)), 0
    # np.take would first copy the whole of an input that is not contiguous.
    return _index_along(x, axis, indices)


def _take_along_axis(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    shape = broadcast([replace_axis(x.shape, axis % x.ndim, (1,)), indices.shape])
    if 0 in shape:  # NumPy would still count along each of the other axes.
        return xp.zeros(shape, dtype=x.dtype)
    return xp.take_along_axis(x, indices, axis=axis)


def _sort(xp: Namespace, x: Array, *, axis: int, descending: bool, stable: bool) -> Array:
    if not descending:
        return xp.sort(x, axis=axis, stable=stable)
    # NumPy only sorts upwards. Flipping before and after keeps equal elements in their order.
    return xp.flip(xp.sort(xp.flip(x, axis=axis), axis=axis, stable=stable), axis=axis)


def _argsort(xp: Namespace, x: Array, *, axis: int, descending: bool, stable: bool) -> Array:
    if not descending:
        return xp.argsort(x, axis=axis, stable=stable)
    from_end = xp.argsort(xp.flip(x, axis=axis), axis=axis, stable=stable)
    return x.shape[axis] - 1 - xp.flip(from_end, axis=axis)


def _unique_values(xp: Namespace, x: Array) -> Array:
    # NumPy's own hashes, with the GIL held, and gives an order that scikit-learn does not expect.
    values = xp.unique_counts(x).values
    if x.dtype.kind in "mM":
        # Its hash table keeps one NaT. The sort keeps them all, at the end.
        return values[: values.size - xp.count_nonzero(xp.isnat(values)) + 1].copy()
    return values


_UNIQUE = from_namespace("unique_counts unique_inverse unique_all")

KERNELS: dict[str, Kernel] = {
    **from_namespace("permute_dims moveaxis expand_dims squeeze nonzero"),
    **{name: ordering(kernel) for name, kernel in _UNIQUE.items()},
    "matrix_transpose": lambda xp, x: x.mT if xp is np else xp.matrix_transpose(x),
    "reshape": _reshape,
    "flip": _flip,
    "broadcast_to": _broadcast_to,
    "broadcast_arrays": _broadcast_arrays,
    "concat": _concat,
    "stack": _stack,
    "unstack": _unstack,
    "getitem": _getitem,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "unique_values": ordering(_unique_values),
    "sort": ordering(_sort),
    "argsort": ordering(_argsort, gives_values=False),
}
