"""Kernels for activations, normalisation and classes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.shapes import Axes
from execsvc_server.kernels.kernel import Array, Kernel, Namespace
from execsvc_server.kernels.pacing import blocks, paced

_RANKED_PER_PIECE = 2**18
# Up to this many elements, one sort is quicker than the steps of a selection.
_MAX_SORTED = 512
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_WORTH_ZEROS = 4096
_SHORT_LANE = 32


def _in_floats(kernel: Callable[..., Array]) -> Kernel:
    """Compute in at least single precision, and round once."""

    def widened(xp: Namespace, *inputs: Array, **attributes: Any) -> Array:
        dtype = inputs[0].dtype
        if not inputs[0].size:  # A statistic for each of its empty lanes could be of any size.
            return xp.zeros(inputs[0].shape, dtype=float_dtype(*(x.dtype for x in inputs)))
        if len(inputs) == 1 and dtype.char in "fd":
            return kernel(xp, *inputs, **attributes)
        dtype = float_dtype(*(x.dtype for x in inputs))
        wide = [x.astype(accumulator_dtype(dtype), copy=False) for x in inputs]
        return kernel(xp, *wide, **attributes).astype(dtype, copy=False)

    return widened


def _relu(xp: Namespace, x: Array) -> Array:
    if xp is np and x.size >= _WORTH_ZEROS and x.dtype in _FLOATS and x.flags.c_contiguous:
        # NumPy's vector loop needs two whole arrays, and is twice as quick even so.
        zeros = np.zeros(x.shape, x.dtype)
        return np.maximum(x, zeros, out=zeros)
    return xp.maximum(x, x.dtype.type(0))


def _sigmoid(xp: Namespace, x: Array) -> Array:
    # Where exp overflows, the infinity gives the right answer.
    return 1 / (1 + xp.exp(-x))


def _below_maximum(x: Array, axis: int) -> Array:
    if type(x) is np.ndarray and axis in (-1, x.ndim - 1) and x.flags.c_contiguous:
        lanes = x.reshape(-1, x.shape[-1])
        if lanes.shape[1] <= _SHORT_LANE <= len(lanes):
            # NumPy pays for each lane that it reduces along, but not for those it reduces across.
            return x - np.asfortranarray(lanes).max(axis=1).reshape(*x.shape[:-1], 1)
    return x - x.max(axis=axis, keepdims=True)


def _softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    result = xp.exp(_below_maximum(x, axis))
    result /= result.sum(axis=axis, keepdims=True)
    return result


def _log_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    result = _below_maximum(x, axis)
    result -= xp.log(xp.exp(result).sum(axis=axis, keepdims=True))
    return result


def _layer_norm(
    xp: Namespace,
    x: Array,
    *affine: Array,
    axis: Axes,
    eps: float,
    has_weight: bool,
    has_bias: bool,
) -> Array:
    result = x - x.mean(axis=axis, keepdims=True)
    result /= xp.sqrt(xp.square(result).mean(axis=axis, keepdims=True) + eps)
    if has_weight:
        result *= affine[0]
    if has_bias:
        result += affine[-1]
    return result


def _top_k(xp: Namespace, x: Array, *, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    lanes = np.moveaxis(x, axis, -1)[None]
    indices = np.empty((*lanes.shape[:-1], k), np.intp)
    if indices.size:
        for key in paced(blocks(lanes.shape[:-1], _RANKED_PER_PIECE // lanes.shape[-1] or 1)):
            indices[key] = _rank(lanes[key], k, largest)
    indices = np.moveaxis(indices[0], -1, axis)
    return np.take_along_axis(x, indices, axis), indices


def _rank(lanes: Array, k: int, largest: bool) -> Array:
    if lanes.dtype.kind == "V":
        lanes = lanes.astype(np.float32)  # The sorts of ml_dtypes misplace NaN.
    length = lanes.shape[-1]
    if lanes.size <= _MAX_SORTED or 2 * k > length or np.isnan(lanes).any():
        return _order(lanes, largest)[..., :k]
    chosen = _select(lanes, k, largest)
    order = _order(np.take_along_axis(lanes, chosen, -1), largest)
    return np.take_along_axis(chosen, order, -1)


def _order(lanes: Array, descending: bool) -> Array:
    if not descending:
        return np.argsort(lanes, stable=True)
    return lanes.shape[-1] - 1 - np.argsort(lanes[..., ::-1], stable=True)[..., ::-1]


def _select(lanes: Array, k: int, largest: bool) -> Array:
    """Find the k best of each lane. `argpartition` would choose among equals as it pleased."""
    place = lanes.shape[-1] - k if largest else k - 1
    worst = np.partition(lanes, place)[..., place, None]
    chosen = lanes >= worst if largest else lanes <= worst
    if np.count_nonzero(chosen) > k * worst.size:
        tied = lanes == worst
        chosen ^= tied
        chosen |= tied & (np.cumsum(tied, axis=-1) <= k - chosen.sum(axis=-1, keepdims=True))
    return np.flatnonzero(chosen).reshape(*lanes.shape[:-1], k) % lanes.shape[-1]


def _one_hot(xp: Namespace, x: Array, *, num_classes: int, dtype: Any) -> Array:
    for extreme in (int(x.min()), int(x.max())) if x.size else ():
        if not 0 <= extreme < num_classes:
            raise ValueError(f"class {extreme} is out of range for num_classes={num_classes}")
    result = np.zeros((x.size, num_classes), np.int64 if dtype is None else dtype)
    result[np.arange(x.size), x.reshape(-1)] = 1
    return result.reshape(*x.shape, num_classes)


KERNELS: dict[str, Kernel] = {
    "relu": _relu,
    "sigmoid": _in_floats(_sigmoid),
    "softmax": _in_floats(_softmax),
    "log_softmax": _in_floats(_log_softmax),
    "layer_norm": _in_floats(_layer_norm),
    "top_k": _top_k,
    "one_hot": _one_hot,
}
