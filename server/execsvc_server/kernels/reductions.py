"""Kernels that reduce or accumulate along axes."""

from typing import Any

import numpy as np

from execsvc.ops.shapes import Axes
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, from_namespace


def _sum(xp: Namespace, x: Array, *, axis: Axes, dtype: Any, keepdims: bool) -> Array:
    # `np.sum` comes to the same call, by way of more Python than a small sum takes.
    total = xp.add.reduce if xp is np else xp.sum
    return total(x, axis=axis, dtype=dtype, keepdims=keepdims)


def _vector_norm(xp: Namespace, x: Array, **attributes: Any) -> Array:
    return xp.linalg.vector_norm(x, **attributes)


KERNELS: dict[str, Kernel] = {
    **from_namespace("prod mean any all count_nonzero max min argmax argmin var std"),
    **from_namespace("cumulative_sum cumulative_prod"),
    "sum": _sum,
    "vector_norm": _vector_norm,
}
