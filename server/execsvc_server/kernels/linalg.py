"""Kernels for products of vectors, matrices and tensors, and for diagonals."""

from typing import Any

import numpy as np

from execsvc.ops.linalg import (
    Contraction,
    contracted_axes,
    elementwise_product_dtype,
    product_dtype,
    vector_axis,
)
from execsvc.ops.stalls import GIL_THRESHOLD
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.pacing import paced

# A few milliseconds.
_PRODUCTS_PER_SLICE = 2**21


def _cast(xp: Namespace, dtype: Any, *arrays: Array) -> list[Array]:
    return [xp.astype(x, dtype, copy=False) for x in arrays]


def _tensordot(xp: Namespace, x1: Array, x2: Array, *, axes: Contraction) -> Array:
    x1, x2 = _cast(xp, product_dtype(x1.dtype, x2.dtype), x1, x2)
    return xp.tensordot(x1, x2, axes=contracted_axes(axes, x1.ndim, x2.ndim))


def _vecdot(xp: Namespace, x1: Array, x2: Array, *, axis: int) -> Array:
    axis = vector_axis(axis, x1.ndim, x2.ndim)
    x1, x2 = _cast(xp, product_dtype(x1.dtype, x2.dtype), x1, x2)
    length = x1.shape[axis]
    if xp is np and length > _PRODUCTS_PER_SLICE // GIL_THRESHOLD:
        count = np.broadcast(x1, x2).size // length
        if count <= GIL_THRESHOLD and count * length > _PRODUCTS_PER_SLICE:
            step = _PRODUCTS_PER_SLICE // count
            return _sliced_vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1), step)
    return xp.vecdot(x1, x2, axis=axis)


def _sliced_vecdot(x1: Array, x2: Array, step: int) -> Array:
    """NumPy would keep the GIL for these few long vectors."""
    wide = np.float32 if x1.dtype == np.float16 else x1.dtype
    parts = [
        np.vecdot(x1[..., start : start + step], x2[..., start : start + step], dtype=wide)
        for start in paced(range(0, x1.shape[-1], step))
    ]
    return np.sum(parts, axis=0, dtype=wide).astype(x1.dtype)


def _cross(xp: Namespace, x1: Array, x2: Array, *, axis: int) -> Array:
    x1, x2 = _cast(xp, elementwise_product_dtype(x1.dtype, x2.dtype), x1, x2)
    return xp.linalg.cross(x1, x2, axis=vector_axis(axis, x1.ndim, x2.ndim))


def _view_diagonal(xp: Namespace, x: Array, offset: int) -> Array:
    # NumPy takes only an offset that fits in 32 bits.
    return xp.linalg.diagonal(x, offset=max(-x.shape[-2], min(offset, x.shape[-1])))


def _diagonal(xp: Namespace, x: Array, *, offset: int) -> Array:
    # The view would keep the whole matrix alive.
    return _view_diagonal(xp, x, offset).copy()


def _trace(xp: Namespace, x: Array, *, offset: int, dtype: Any) -> Array:
    return xp.sum(_view_diagonal(xp, x, offset), axis=-1, dtype=dtype)


KERNELS: dict[str, Kernel] = {
    "matmul": lambda xp, x1, x2: xp.matmul(x1, x2),
    "tensordot": _tensordot,
    "vecdot": _vecdot,
    "cross": _cross,
    "outer": lambda xp, x1, x2: xp.multiply(x1[:, None], x2),
    "diagonal": _diagonal,
    "trace": _trace,
}
