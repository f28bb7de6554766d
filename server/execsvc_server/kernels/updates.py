"""Kernels that change some elements of a copy."""

from typing import Any

from execsvc.items.arrays import as_raw
from execsvc.ops.keys import Key, fill_key
from execsvc_server.kernels.kernel import Array, Kernel, Namespace


def _filled(key: Key, indices: tuple[Array, ...]) -> Any:
    return key[0] if key and isinstance(key[0], str) else fill_key(key, indices)


def _setitem(xp: Namespace, x: Array, value: Array, *indices: Array, key: Key) -> Array:
    # A plain copy would leave a record's padding uninitialised.
    result = as_raw(x).copy().view(x.dtype) if x.dtype.names and x.itemsize else x.copy()
    result[_filled(key, indices)] = _without_leading_ones(value)
    return result


def _add_at(xp: Namespace, x: Array, value: Array, *indices: Array, key: Key) -> Array:
    result, where = x.copy(), _filled(key, indices)
    value = xp.astype(_without_leading_ones(value), x.dtype, copy=False)
    if any(index.dtype.kind != "b" and index.size > 1 for index in indices):
        xp.add.at(result, where, value)
    else:
        result[where] += value  # Nothing is selected twice, and this is many times faster.
    return result


def _without_leading_ones(value: Array) -> Array:
    """NumPy drops them for some kinds of key only."""
    while value.shape[:1] == (1,):
        value = value[0, ...]
    return value


KERNELS: dict[str, Kernel] = {"setitem": _setitem, "add_at": _add_at}
