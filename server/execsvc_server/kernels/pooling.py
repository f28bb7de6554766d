"""Kernels for pooling. Maxima and means are both separable, so they go one axis at a time."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from execsvc.ops.pooling import pooling_windows
from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.shapes import Shape, replace_axis
from execsvc.ops.windows import Window
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.sliced import paced


def _axes(shape: Shape, windows: list[Window]) -> Iterator[tuple[int, Window]]:
    return enumerate(windows, len(shape) - len(windows))


def _taps(axis: int, window: Window) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Give the keys of the outputs and of the inputs for each tap."""
    leading = (slice(None),) * axis
    for tap in paced(window.taps(0, window.count)):
        yield (*leading, tap.outputs), (*leading, tap.inputs)


def _maxima(x: Array, windows: list[Window]) -> Array:
    for axis, window in _axes(x.shape, windows):
        # Each window starts with its first element, since not every dtype has a least value.
        starts = np.arange(window.count) * window.stride - window.before
        firsts = np.where(starts < 0, starts % window.dilation, starts)
        result = np.take(x, firsts, axis).astype(np.result_type(x.dtype), copy=False)
        for outputs, inputs in _taps(axis, window):
            np.maximum(result[outputs], x[inputs], out=result[outputs])
        x = result
    return x


def _max_pool(xp: Namespace, x: Array, **geometry: Any) -> Array:
    return _maxima(x, pooling_windows(x.shape, **geometry))


def _max_pool_indices(xp: Namespace, x: Array, **geometry: Any) -> Array:
    windows = pooling_windows(x.shape, **geometry)
    maxima = _maxima(x, windows)
    has_nan = np.isnan(maxima).any()
    gaps = [w.dilation * math.prod(x.shape[axis + 1 :]) for axis, w in _axes(x.shape, windows)]
    span = sum((window.size - 1) * gap for window, gap in zip(windows, gaps, strict=True))
    # A masked write is slow, so each match scores by how early it is, and the best score stays.
    scores = np.zeros(maxima.shape, np.min_scalar_type(span))
    for taps in paced(itertools.product(*(window.taps(0, window.count) for window in windows))):
        numbers, outputs, inputs = zip(*taps, strict=True)
        matches = x[..., *inputs] == maxima[..., *outputs]
        if has_nan:
            matches |= np.isnan(x[..., *inputs])
        offset = sum(number * gap for number, gap in zip(numbers, gaps, strict=True))
        best = scores[..., *outputs]
        np.maximum(best, matches * scores.dtype.type(span - offset), out=best)
    return _window_starts(x.shape, windows) + span - scores.astype(np.intp)


def _window_starts(shape: Shape, windows: list[Window]) -> Array:
    """Give the flat index of each window's corner, as if the padding continued the rows."""
    batch = shape[: -len(windows)]
    starts = np.arange(math.prod(batch)).reshape(batch)
    for window in windows:
        corners = np.arange(window.count) * window.stride - window.before
        starts = starts[..., None] * window.length + corners
    return starts


def _divisors(windows: list[Window], count_include_pad: bool, dtype: Any) -> Array:
    divisors = np.ones((), dtype)
    for window in windows:
        margin = window.before * count_include_pad
        starts = np.arange(window.count) * window.stride - window.before
        stops = np.minimum(starts + window.size, window.length + margin)
        divisors = divisors[..., None] * (stops - np.maximum(starts, -margin)).astype(dtype)
    return divisors


def _avg_pool(xp: Namespace, x: Array, *, count_include_pad: bool, **geometry: Any) -> Array:
    windows = pooling_windows(x.shape, **geometry)
    dtype = float_dtype(x.dtype)
    for axis, window in _axes(x.shape, windows):
        sums = np.zeros(replace_axis(x.shape, axis, (window.count,)), accumulator_dtype(dtype))
        for outputs, inputs in _taps(axis, window):
            sums[outputs] += x[inputs]
        x = sums
    x /= _divisors(windows, count_include_pad, x.dtype)
    return x.astype(dtype, copy=False)


def _avg_pool_adjoint(
    xp: Namespace, y: Array, *, shape: Shape, count_include_pad: bool, **geometry: Any
) -> Array:
    windows = pooling_windows(shape, **geometry)
    dtype = float_dtype(y.dtype)
    y = y / _divisors(windows, count_include_pad, accumulator_dtype(dtype))
    for axis, window in reversed(list(_axes(shape, windows))):
        sums = np.zeros(replace_axis(y.shape, axis, (window.length,)), y.dtype)
        for outputs, inputs in _taps(axis, window):
            sums[inputs] += y[outputs]
        y = sums
    return y.astype(dtype, copy=False)


KERNELS: dict[str, Kernel] = {
    **{f"max_pool{ndim}d": partial(_max_pool, ndim=ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": partial(_avg_pool, ndim=ndim) for ndim in (1, 2)},
    "max_pool_indices": _max_pool_indices,
    "avg_pool_adjoint": _avg_pool_adjoint,
}
