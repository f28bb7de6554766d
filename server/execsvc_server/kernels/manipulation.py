"""Kernels that change shapes, and join or split arrays."""

import numpy as np

from execsvc.ops.shapes import Axes, Shape, broadcast
from execsvc_server.kernels.indexing import index_along
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, from_namespace, release_base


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
    return [release_base(index_along(x, axis, index), x) for index in range(x.shape[axis])]


KERNELS: dict[str, Kernel] = {
    **from_namespace("permute_dims moveaxis expand_dims squeeze"),
    "matrix_transpose": lambda xp, x: x.mT if xp is np else xp.matrix_transpose(x),
    "reshape": _reshape,
    "flip": _flip,
    "broadcast_to": _broadcast_to,
    "broadcast_arrays": _broadcast_arrays,
    "concat": _concat,
    "stack": _stack,
    "unstack": _unstack,
}
