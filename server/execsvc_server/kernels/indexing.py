"""Kernels that select elements."""

from typing import Any

from execsvc.ops.keys import Key, fill_key
from execsvc.ops.shapes import broadcast, replace_axis
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, release_base


def _index(x: Array, key: tuple[Any, ...]) -> Array:
    # An ellipsis makes NumPy return a 0-d array for a scalar, but slows it on an index array.
    if any(part is ... or getattr(part, "ndim", 0) for part in key):
        return x[key]
    return x[(*key, ...)]


def index_along(x: Array, axis: int, index: Array) -> Array:
    return _index(x, (*[slice(None)] * (axis % x.ndim), index))


def _getitem(xp: Namespace, x: Array, *indices: Array, key: Key) -> Array:
    if key and isinstance(key[0], str):
        return release_base(x[key[0]], x)
    if not indices:
        return release_base(_index(x, key), x)
    return _index(x, fill_key(key, indices))


def _take(xp: Namespace, x: Array, indices: Array, *, axis: int | None) -> Array:
    if axis is None:
        x, axis = xp.reshape(x, (-1,)), 0
    # np.take would first copy the whole of an input that is not contiguous.
    return index_along(x, axis, indices)


def _take_along_axis(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    shape = broadcast([replace_axis(x.shape, axis % x.ndim, (1,)), indices.shape])
    if 0 in shape:  # NumPy would still count along each of the other axes.
        return xp.zeros(shape, dtype=x.dtype)
    return xp.take_along_axis(x, indices, axis=axis)


KERNELS: dict[str, Kernel] = {
    "nonzero": lambda xp, x: xp.nonzero(x),
    "getitem": _getitem,
    "take": _take,
    "take_along_axis": _take_along_axis,
}
