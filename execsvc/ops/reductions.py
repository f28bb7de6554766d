"""Ops that reduce or accumulate along axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import AXES, FLAG, INTEGER, OPTIONAL_DTYPE, REAL, Attribute, optional
from execsvc.ops.cost import MODERATE, TRANSCENDENTAL
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import DType, require_cast, require_number, require_number_or_time
from execsvc.ops.shapes import Axes, replace_axis, resolve_axes, resolve_axis, without_axes

# Ten milliseconds or so of the slowest running sums, those of half precision.
_MAX_PLAIN_ACCUMULATION = 2**20
_COUNTED_PER_SLICE = 2**22


def _result_dtype(function: Callable[..., Any], source: DType, **attributes: Any) -> DType:
    require_number_or_time(source)
    if (accumulator := attributes.get("dtype")) is not None:
        require_number_or_time(accumulator)
        require_cast(source, accumulator)
    try:
        dtype: DType = function(np.ones((1, 1), source), axis=0, **attributes).dtype
    except TypeError:
        detail = "" if accumulator is None else f" with dtype={accumulator}"
        raise TypeError(f"it is not defined for {source}{detail}") from None
    return dtype


def _reduce(
    function: Callable[..., Any], x: ArrayType, *, axis: Axes, keepdims: bool, **attributes: Any
) -> Prediction:
    axes = resolve_axes(axis, len(x.shape))
    if keepdims:
        shape = tuple(1 if each in axes else length for each, length in enumerate(x.shape))
    else:
        shape = without_axes(x.shape, axes)
    return Prediction((ArrayType(_result_dtype(function, x.dtype, **attributes), shape),))


def _count(function: Callable[..., Any], x: ArrayType, *, axis: Axes, keepdims: bool) -> Prediction:
    prediction = _reduce(function, x, axis=axis, keepdims=keepdims)
    if axis is not None or keepdims or x.dtype.kind in "biu":
        return prediction  # NumPy has other loops for these, which release the GIL.
    return prediction._replace(slice_size=stalls.if_larger(x.size, _COUNTED_PER_SLICE))


def _require_elements(x: ArrayType, axis: Axes) -> None:
    for each in resolve_axes(axis, len(x.shape)):
        if x.shape[each] == 0:
            raise ValueError(f"axis {each} is empty, so there is no element to choose")


def _choose(
    function: Callable[..., Any], x: ArrayType, *, axis: Axes, keepdims: bool
) -> Prediction:
    _require_elements(x, axis)
    return _reduce(function, x, axis=axis, keepdims=keepdims)


def _spread(
    function: Callable[..., Any], x: ArrayType, *, axis: Axes, correction: float, keepdims: bool
) -> Prediction:
    # The correction has no bearing on the dtype, and would make the sample warn.
    return _reduce(function, x, axis=axis, keepdims=keepdims)


def _vector_norm(x: ArrayType, *, axis: Axes, keepdims: bool, ord: float) -> Prediction:
    require_number(x.dtype)
    if ord == -math.inf:
        _require_elements(x, axis)
    return _reduce(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)


def _accumulate(
    function: Callable[..., Any],
    x: ArrayType,
    *,
    axis: int | None,
    dtype: DType | None,
    include_initial: bool,
) -> Prediction:
    shape = x.shape or (1,)
    if axis is None and len(shape) > 1:
        raise ValueError("axis is required for more than one dimension")
    axis = resolve_axis(axis or 0, len(shape))
    length = shape[axis]
    shape = replace_axis(shape, axis, (length + include_initial,))
    result = _result_dtype(function, x.dtype, dtype=dtype, include_initial=include_initial)
    has_few_lanes = _MAX_PLAIN_ACCUMULATION < x.size <= stalls.GIL_THRESHOLD * length
    return Prediction((ArrayType(result, shape),), slice_size=length if has_few_lanes else 0)


_AXES = Attribute("axis", optional(AXES), None)
_AXIS = Attribute("axis", optional(INTEGER), None)
_KEEPDIMS = Attribute("keepdims", FLAG, False)
_CORRECTION = Attribute("correction", REAL, 0.0)
_INCLUDE_INITIAL = Attribute("include_initial", FLAG, False)


def _ops(
    names: str, rule: Callable[..., Prediction], *attributes: Attribute, cost: int = MODERATE
) -> list[Op]:
    # Not SIMPLE: along a short axis, NumPy starts its inner loop anew every few elements.
    return [
        Op(name, ["x"], partial(rule, getattr(np, name)), *attributes, cost=cost)
        for name in names.split()
    ]


OPS = [
    *_ops("sum prod", _reduce, _AXES, OPTIONAL_DTYPE, _KEEPDIMS),
    *_ops("mean any all", _reduce, _AXES, _KEEPDIMS),
    *_ops("count_nonzero", _count, _AXES, _KEEPDIMS),
    *_ops("max min", _choose, _AXES, _KEEPDIMS),
    *_ops("argmax argmin", _choose, _AXIS, _KEEPDIMS),
    *_ops("var std", _spread, _AXES, _CORRECTION, _KEEPDIMS, cost=TRANSCENDENTAL),
    *_ops("cumulative_sum cumulative_prod", _accumulate, _AXIS, OPTIONAL_DTYPE, _INCLUDE_INITIAL),
    Op(
        "vector_norm",
        ["x"],
        _vector_norm,
        _AXES,
        _KEEPDIMS,
        Attribute("ord", REAL, 2),
        cost=TRANSCENDENTAL,
    ),
]
