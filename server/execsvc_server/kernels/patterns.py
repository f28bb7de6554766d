"""Kernels for grids, triangles, repeats and differences.

None calls `numpy.repeat`, which `numpy.tile` uses too, since it holds the GIL throughout.
"""

import math

from execsvc.ops.shapes import Axes, Shape, replace_axis
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, release_base

_INDICES_AT_ONCE = 2**18


def _triangle(name: str) -> Kernel:
    def kernel(xp: Namespace, x: Array, *, k: int) -> Array:
        if not x.size:  # NumPy would still make a mask as large as one matrix.
            return xp.zeros(x.shape, dtype=x.dtype.newbyteorder("="))
        rows, columns = x.shape[-2:]
        return getattr(xp, name)(x, k=max(-rows, min(k, columns)))

    return kernel


def _meshgrid(xp: Namespace, *arrays: Array, indexing: str) -> list[Array]:
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = tuple(arrays[axis].size for axis in axes)
    grids = [
        xp.broadcast_to(xp.reshape(x, replace_axis((1,) * len(shape), axis, x.shape)), shape)
        for x, axis in zip(arrays, axes, strict=True)
    ]
    return list(map(release_base, grids, arrays)) if 0 in shape else grids


def _stretch(xp: Namespace, x: Array, axis: int, count: int, whole: bool) -> Array:
    """Repeat the whole of an axis, or else each of its elements."""
    length = x.shape[axis]
    spread = xp.broadcast_to(
        xp.expand_dims(x, axis=axis if whole else axis + 1),
        replace_axis(x.shape, axis, (count, length) if whole else (length, count)),
    )
    stretched = xp.reshape(spread, replace_axis(x.shape, axis, (count * length,)))
    return stretched if count else stretched.copy()


def _tile(xp: Namespace, x: Array, *, repetitions: Shape) -> Array:
    ndim = max(x.ndim, len(repetitions))
    x = xp.reshape(x, (1,) * (ndim - x.ndim) + x.shape)
    counts = enumerate(repetitions, ndim - len(repetitions))
    # Zeros go first, so that no step is larger than the result.
    for axis, count in sorted(counts, key=lambda pair: pair[1]):
        if count != 1:
            x = _stretch(xp, x, axis, count, whole=True)
    return x


def _roll(xp: Namespace, x: Array, *, shift: tuple[int, ...], axis: Axes) -> Array:
    if axis is None:
        return xp.roll(x, shift[0])
    axes = (axis,) if isinstance(axis, int) else axis
    # One at a time, since NumPy copies 2**n corners for n axes.
    for each, step in zip(axes, shift * len(axes), strict=False):
        x = xp.roll(x, step, axis=each)
    return x


def _repeat(
    xp: Namespace, x: Array, *repeats: Array, axis: int | None, count: int | None, total: int
) -> Array:
    if axis is None:
        x, axis = xp.reshape(x, (-1,)), 0
    axis %= x.ndim
    if count is None:
        counts = xp.reshape(repeats[0], (-1,))
        if xp.any(counts < 0) or xp.any(counts > total) or xp.sum(counts) != total:
            raise ValueError(f"the repeats must not be negative, and must add up to {total}")
        if counts.size != 1:
            return _repeat_unevenly(xp, x, xp.cumulative_sum(counts, dtype=xp.int64), axis, total)
        count = total
    return _stretch(xp, x, axis, count, whole=False)


def _repeat_unevenly(xp: Namespace, x: Array, ends: Array, axis: int, total: int) -> Array:
    result = xp.zeros(replace_axis(x.shape, axis, (total,)), dtype=x.dtype)
    before = (slice(None),) * axis
    for start in range(0, total if result.size else 0, _INDICES_AT_ONCE):
        stop = min(start + _INDICES_AT_ONCE, total)
        sources = xp.searchsorted(ends, xp.arange(start, stop), side="right")
        result[(*before, slice(start, stop))] = x[(*before, sources)]
    return result


def _diff(
    xp: Namespace, x: Array, *ends: Array, axis: int, n: int, has_prepend: bool, has_append: bool
) -> Array:
    given = dict(zip(["prepend"] * has_prepend + ["append"] * has_append, ends, strict=True))
    length = x.shape[axis] + sum(end.shape[axis] if end.ndim else 1 for end in ends)
    if n and (n >= length or not math.prod(replace_axis(x.shape, axis % x.ndim, ()))):
        # The result is empty, and NumPy would make `n` passes to find that out.
        dtype = xp.diff(xp.concat([xp.zeros(0, dtype=each.dtype) for each in (x, *ends)])).dtype
        return xp.zeros(replace_axis(x.shape, axis % x.ndim, (max(length - n, 0),)), dtype=dtype)
    return xp.diff(x, n=n, axis=axis, **given)


KERNELS: dict[str, Kernel] = {
    "tril": _triangle("tril"),
    "triu": _triangle("triu"),
    "meshgrid": _meshgrid,
    "tile": _tile,
    "roll": _roll,
    "repeat": _repeat,
    "diff": _diff,
}
