"""Kernels that draw random numbers from NumPy's PCG64, seeded anew for each call."""

from typing import Any

import numpy as np

from execsvc.ops.shapes import Shape
from execsvc_server.kernels.kernel import Array, Kernel, Namespace


def _generator(seed: Array) -> "np.random.Generator":
    # The size goes in too, since NumPy would take [7] and [7, 0] for the same seed.
    entropy = np.append(seed.astype(np.uint64), np.uint64(seed.size))
    words = entropy.astype("<u8").view("<u4").astype(np.uint32)
    return np.random.Generator(np.random.PCG64(words))


def _uniform(
    xp: Namespace, seed: Array, *, shape: Shape, low: float, high: float, dtype: Any
) -> Array:
    values: Array = _generator(seed).random(shape, np.dtype(dtype))
    if (low, high) != (0, 1):
        values *= high - low
        values += low
        # Rounding can reach the upper bound.
        np.minimum(values, np.nextafter(values.dtype.type(high), -np.inf), out=values)
    return values


def _normal(
    xp: Namespace, seed: Array, *, shape: Shape, mean: float, std: float, dtype: Any
) -> Array:
    values: Array = _generator(seed).standard_normal(shape, np.dtype(dtype))
    if (mean, std) != (0, 1):
        values *= std
        values += mean
    return values


def _integers(
    xp: Namespace, seed: Array, *, shape: Shape, low: int, high: int, dtype: Any
) -> Array:
    return _generator(seed).integers(low, high, shape, np.int64 if dtype is None else dtype)


def _permutation(xp: Namespace, seed: Array, *, n: int) -> Array:
    values = np.arange(n, dtype=np.intp)
    _generator(seed).shuffle(values)
    return values


KERNELS: dict[str, Kernel] = {
    "random_uniform": _uniform,
    "random_normal": _normal,
    "random_integers": _integers,
    "random_permutation": _permutation,
}
