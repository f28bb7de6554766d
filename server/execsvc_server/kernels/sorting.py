"""Kernels that sort, search, or find the distinct values."""

from typing import Any

import numpy as np

from execsvc.items.dtypes import is_ml_dtype
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, from_namespace
from execsvc_server.kernels.pacing import blocks

_VALUES_AT_ONCE = 2**18


def _ordering(kernel: Kernel, arrays: int = 1, gives_values: bool = True) -> Kernel:
    """Wrap a kernel that orders its first `arrays` inputs. The sorts of ml_dtypes misplace NaN."""

    def through_float32(xp: Namespace, *inputs: Array, **attributes: Any) -> Any:
        if xp is not np or not any(map(_is_ml_float, inputs[:arrays])):
            return kernel(xp, *inputs, **attributes)
        wide = [x.astype(np.float32) if _is_ml_float(x) else x for x in inputs]
        result = kernel(xp, *wide, **attributes)
        if not gives_values:
            return result
        if isinstance(result, tuple):
            return (result[0].astype(inputs[0].dtype), *result[1:])
        return result.astype(inputs[0].dtype)

    return through_float32


def _is_ml_float(x: Array) -> bool:
    return is_ml_dtype(x.dtype) and "float" in x.dtype.name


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


def _searchsorted(
    xp: Namespace, x1: Array, x2: Array, *sorter: Array, side: str, has_sorter: bool
) -> Array:
    order = xp.astype(sorter[0], xp.intp, copy=False) if has_sorter else None
    return xp.searchsorted(x1, x2, side=side, sorter=order)


def _isin(xp: Namespace, x1: Array, x2: Array, *, invert: bool) -> Array:
    """`numpy.isin` would hash with the GIL held, and take many times its result in memory."""
    found = xp.zeros(x1.shape, dtype=xp.bool)
    if x1.size and x2.size:
        members = xp.sort(xp.reshape(xp.astype(x2, xp.result_type(x1, x2), copy=False), (-1,)))
        for key in blocks(x1.shape, _VALUES_AT_ONCE) if x1.ndim else [...]:
            places = xp.minimum(xp.searchsorted(members, x1[key]), members.size - 1)
            found[key] = members[places] == x1[key]
    return ~found if invert else found


_UNIQUE = from_namespace("unique_counts unique_inverse unique_all")

KERNELS: dict[str, Kernel] = {
    **{name: _ordering(kernel) for name, kernel in _UNIQUE.items()},
    "unique_values": _ordering(_unique_values),
    "sort": _ordering(_sort),
    "argsort": _ordering(_argsort, gives_values=False),
    "searchsorted": _ordering(_searchsorted, arrays=2, gives_values=False),
    "isin": _ordering(_isin, arrays=2, gives_values=False),
}
