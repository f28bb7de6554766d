"""Kernels that give an array the shape of another."""

from typing import Any

from execsvc.ops.conforming import summed_axes
from execsvc_server.kernels.kernel import Kernel, Namespace


def _conform_like(xp: Namespace, x: Any, like: Any) -> Any:
    if axes := summed_axes(x.shape, like.shape):
        x = xp.sum(x, axis=axes, keepdims=True)
        x = xp.reshape(x, x.shape[max(x.ndim - like.ndim, 0) :])
    if like.dtype.kind != "c":
        x = xp.real(x)
    return xp.broadcast_to(xp.asarray(x, dtype=like.dtype), like.shape)


KERNELS: dict[str, Kernel] = {
    "conform_like": _conform_like,
    "reshape_like": lambda xp, x, like: xp.reshape(x, like.shape),
}
