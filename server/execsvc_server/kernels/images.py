"""Kernels that pad and resize."""

import math
from typing import Any

import numpy as np

from execsvc.ops.images import padded_sides
from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.shapes import Shape
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, release_base
from execsvc_server.kernels.pacing import blocks, paced
from execsvc_server.kernels.resampling import Filter, make_filter

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_PIXELS_PER_PIECE = 2**18


def _pad(xp: Namespace, x: Array, *, pad: Shape, mode: str, value: complex = 0) -> Array:
    given = padded_sides(pad, x.ndim)
    sides = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
    if not any(pad):
        return x
    if mode != "constant":
        return np.pad(x, sides, _NUMPY_MODES[mode])
    shape, sources, targets = [], [], []
    for length, (before, after) in zip(x.shape, sides, strict=True):
        shape.append(before + length + after)
        sources.append(slice(max(-before, 0), length - max(-after, 0)))
        targets.append(slice(max(before, 0), shape[-1] - max(after, 0)))
    if max(pad) <= 0:
        return release_base(x[*sources], x)
    result = np.full(shape, value, x.dtype)
    result[*targets] = x[*sources]
    return result


def _pad_adjoint(xp: Namespace, y: Array, *, shape: Shape, pad: Shape, mode: str) -> Array:
    if mode == "constant":
        return _pad(xp, y, pad=tuple(-side for side in pad), mode=mode)
    for axis, (before, after) in padded_sides(pad, y.ndim).items():
        y = np.moveaxis(_fold_borders(np.moveaxis(y, axis, 0), before, after, mode), 0, axis)
    return y


def _fold_borders(y: Array, before: int, after: int, mode: str) -> Array:
    """Add each border of the first axis to the elements that it was copied from."""
    head, middle, tail = np.split(y, [before, len(y) - after])
    result = middle.copy(order="K")
    length = len(result)
    if mode == "replicate":
        result[:1] += head.sum(axis=0, dtype=y.dtype.type)
        result[-1:] += tail.sum(axis=0, dtype=y.dtype.type)
    elif mode == "reflect":
        result[1 : before + 1] += head[::-1]
        result[length - 1 - after : length - 1] += tail[::-1]
    else:
        result[length - before :] += head
        result[:after] += tail
    return result


def _resample(x: Array, axes: Shape, filters: list[Filter], dtype: Any) -> Array:
    shape = list(x.shape)
    for axis, each in zip(axes, filters, strict=True):
        shape[axis] = each.length
    result = np.empty(shape, dtype)
    if not result.size:
        return result
    sources, targets = (np.moveaxis(array, axes, (-2, -1))[None] for array in (x, result))
    pixels = max(math.prod(sources.shape[-2:]), math.prod(targets.shape[-2:]))
    for key in paced(blocks(sources.shape[:-2], _PIXELS_PER_PIECE // pixels or 1)):
        images = _filter_images(sources[key], *filters)
        rounds = dtype.kind in "iu" and images.dtype.kind == "f"
        targets[key] = np.rint(images) if rounds else images
    return result


def _filter_images(images: Array, rows: Filter, columns: Filter) -> Array:
    # Whole rows are quicker to gather, so they go first unless the step between would be huge.
    height, width = images.shape[-2:]
    if rows.length * width <= 2 * max(height * width, rows.length * columns.length):
        return columns.apply(rows.apply(images, -2), -1)
    return rows.apply(columns.apply(images, -1), -2)


def _filters(shape: Shape, axes: Shape, size: Shape, dtype: Any, **method: Any) -> list[Filter]:
    if dtype.kind in "biu":
        dtype = np.promote_types(dtype, np.float32)
    wide = accumulator_dtype(np.result_type(dtype))
    lengths = zip(axes, size, strict=True)
    return [make_filter(shape[axis], length, wide, **method) for axis, length in lengths]


def _resize(xp: Namespace, x: Array, *, size: Shape, axes: Shape, **method: Any) -> Array:
    return _resample(x, axes, _filters(x.shape, axes, size, x.dtype, **method), x.dtype)


def _resize_adjoint(
    xp: Namespace, y: Array, *, shape: Shape, size: Shape, axes: Shape, **method: Any
) -> Array:
    dtype = float_dtype(y.dtype)
    filters = zip(axes, _filters(shape, axes, size, dtype, **method), strict=True)
    wide = accumulator_dtype(dtype)
    return _resample(y, axes, [each.transposed(shape[axis], wide) for axis, each in filters], dtype)


KERNELS: dict[str, Kernel] = {
    "pad": _pad,
    "pad_adjoint": _pad_adjoint,
    "resize": _resize,
    "resize_adjoint": _resize_adjoint,
}
