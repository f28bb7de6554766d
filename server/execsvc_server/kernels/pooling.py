"""Kernels for pooling. Maxima and means are both separable, so they go one axis at a time.

Python loops over the taps of the window or over its positions, whichever are fewer.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from execsvc.ops.pooling import pooling_windows
from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.shapes import Shape, replace_axis
from execsvc.ops.windows import Window, counts
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.pacing import paced

Key = tuple[slice, ...]


def _axes(shape: Shape, windows: list[Window]) -> Iterator[tuple[int, Window]]:
    return enumerate(windows, len(shape) - len(windows))


def _steps(axis: int, window: Window) -> Iterator[tuple[Key, Key]]:
    """Pair keys of the outputs with keys of the inputs: one for each, or many for one output."""
    leading = (slice(None),) * axis
    if window.count < window.size:
        pairs = ((slice(at, at + 1), window.inputs_of(at)) for at in range(window.count))
    else:
        pairs = ((tap.outputs, tap.inputs) for tap in window.taps(0, window.count))
    for outputs, inputs in paced(pairs):
        yield (*leading, outputs), (*leading, inputs)


def _fold(ufunc: np.ufunc, x: Array, axis: int, window: Window, result: Array) -> Array:
    for outputs, inputs in _steps(axis, window):
        part, target = x[inputs], result[outputs]
        if part.shape == target.shape:
            ufunc(target, part, out=target)
        else:
            ufunc.reduce(part, axis, result.dtype.type, out=target, keepdims=True)
    return result


def _corners(window: Window) -> Array:
    return np.arange(window.count) * window.stride - window.before


def _maxima(x: Array, windows: list[Window]) -> Array:
    for axis, window in _axes(x.shape, windows):
        # Each window starts with its first element, since not every dtype has a least value.
        corners = _corners(window)
        firsts = np.take(x, np.where(corners < 0, corners % window.dilation, corners), axis)
        x = _fold(np.maximum, x, axis, window, firsts.astype(np.result_type(x.dtype), copy=False))
    return x


def _indices(x: Array, windows: list[Window]) -> Array:
    batch = x.shape[: -len(windows)]
    plane = x.shape[len(batch) :]
    planes = np.arange(0, x.size, math.prod(plane)).reshape(batch + (1,) * len(plane))
    by_window = math.prod(counts(windows)) < math.prod(window.size for window in windows)
    places = (_places_by_window if by_window else _places_by_tap)(x, windows)
    places += planes
    return places


def _places_by_window(x: Array, windows: list[Window]) -> Array:
    batch = x.shape[: -len(windows)]
    places = np.empty(batch + counts(windows), np.intp)
    for position in paced(np.ndindex(counts(windows))):
        key = [window.inputs_of(at) for window, at in zip(windows, position, strict=True)]
        seen = x[..., *key]
        best = np.unravel_index(seen.reshape(*batch, -1).argmax(-1), seen.shape[len(batch) :])
        coordinates = [part.start + at * part.step for part, at in zip(key, best, strict=True)]
        places[..., *position] = np.ravel_multi_index(coordinates, x.shape[len(batch) :])
    return places


def _places_by_tap(x: Array, windows: list[Window]) -> Array:
    """A masked write is slow, so each match scores by how early it is, and the best score stays."""
    maxima = _maxima(x, windows)
    has_nan = np.isnan(maxima).any()
    gaps = [w.dilation * math.prod(x.shape[axis + 1 :]) for axis, w in _axes(x.shape, windows)]
    span = sum((window.size - 1) * gap for window, gap in zip(windows, gaps, strict=True))
    scores = np.zeros(maxima.shape, np.min_scalar_type(span))
    for taps in paced(itertools.product(*(window.taps(0, window.count) for window in windows))):
        numbers, outputs, inputs = zip(*taps, strict=True)
        matches = x[..., *inputs] == maxima[..., *outputs]
        if has_nan:
            matches |= np.isnan(x[..., *inputs])
        offset = sum(number * gap for number, gap in zip(numbers, gaps, strict=True))
        best = scores[..., *outputs]
        np.maximum(best, matches * scores.dtype.type(span - offset), out=best)
    corners = np.zeros((), np.intp)
    for window in windows:
        corners = corners[..., None] * window.length + _corners(window)
    return np.subtract(corners + span, scores, dtype=np.intp)


def _divisors(windows: list[Window], count_include_pad: bool, dtype: Any) -> Array:
    divisors = np.ones((), dtype)
    for window in windows:
        margin = window.before * count_include_pad
        starts = _corners(window)
        stops = np.minimum(starts + window.size, window.length + margin)
        divisors = divisors[..., None] * (stops - np.maximum(starts, -margin)).astype(dtype)
    return divisors


def _means(x: Array, windows: list[Window], count_include_pad: bool) -> Array:
    dtype = float_dtype(x.dtype)
    for axis, window in _axes(x.shape, windows):
        zeros = np.zeros(replace_axis(x.shape, axis, (window.count,)), accumulator_dtype(dtype))
        x = _fold(np.add, x, axis, window, zeros)
    x /= _divisors(windows, count_include_pad, x.dtype)
    return x.astype(dtype, copy=False)


def _pool(function: Callable[..., Array], dtype: Any, x: Array, geometry: dict[str, Any]) -> Array:
    windows = pooling_windows(x.shape, **geometry)
    if not x.size:  # The axes of an empty batch may be of any length.
        return np.zeros(x.shape[: -len(windows)] + counts(windows), dtype)
    return function(x, windows)


def _max_pool(xp: Namespace, x: Array, **geometry: Any) -> Array:
    return _pool(_maxima, np.result_type(x.dtype), x, geometry)


def _avg_pool(xp: Namespace, x: Array, *, count_include_pad: bool, **geometry: Any) -> Array:
    means = partial(_means, count_include_pad=count_include_pad)
    return _pool(means, float_dtype(x.dtype), x, geometry)


def _avg_pool_adjoint(
    xp: Namespace, y: Array, *, shape: Shape, count_include_pad: bool, **geometry: Any
) -> Array:
    dtype = float_dtype(y.dtype)
    if not y.size:
        return np.zeros(shape, dtype)
    windows = pooling_windows(shape, **geometry)
    y = y / _divisors(windows, count_include_pad, accumulator_dtype(dtype))
    for axis, window in reversed(list(_axes(shape, windows))):
        sums = np.zeros(replace_axis(y.shape, axis, (window.length,)), y.dtype)
        for outputs, inputs in _steps(axis, window):
            sums[inputs] += y[outputs]
        y = sums
    return y.astype(dtype, copy=False)


KERNELS: dict[str, Kernel] = {
    **{f"max_pool{ndim}d": partial(_max_pool, ndim=ndim) for ndim in (1, 2)},
    **{f"avg_pool{ndim}d": partial(_avg_pool, ndim=ndim) for ndim in (1, 2)},
    "max_pool_indices": lambda xp, x, **geometry: _pool(_indices, np.intp, x, geometry),
    "avg_pool_adjoint": _avg_pool_adjoint,
}
