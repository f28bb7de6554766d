"""Ops that make an array from attributes, and the cast."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import (
    COUNT,
    DEVICE,
    DTYPE,
    FLAG,
    INTEGER,
    OPTIONAL_DTYPE,
    REAL,
    SCALAR,
    SHAPE,
    Attribute,
    optional,
)
from execsvc.ops.cost import MODERATE
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import DType, is_number, require_cast, require_number
from execsvc.ops.shapes import Shape


def _blank(*, shape: Shape, dtype: DType | None, device: None) -> Prediction:
    # NumPy turns None into float64, and gives a width to a string dtype that lacks one.
    return Prediction((ArrayType(np.empty(0, dtype).dtype, shape),), rearranges=True)


def _ones(*, shape: Shape, dtype: DType | None, device: None) -> Prediction:
    blank = _blank(shape=shape, dtype=dtype, device=device)
    result = blank.outputs[0]
    slicer = stalls.for_values if result.dtype.kind == "T" else stalls.for_text
    return blank._replace(slice_size=slicer(result.size, result.dtype))


def _full(*, shape: Shape, fill_value: complex, dtype: DType | None, device: None) -> Prediction:
    natural = np.asarray(fill_value).dtype
    if dtype is None:
        dtype = natural
    require_cast(natural, dtype)
    if is_number(dtype):
        np.full((), fill_value, dtype)  # Refuses an int that is out of range.
    return _ones(shape=shape, dtype=dtype, device=device)


def _like(rule: Callable[..., Prediction]) -> Callable[..., Prediction]:
    def like_rule(x: ArrayType, *, dtype: DType | None, **attributes: Any) -> Prediction:
        return rule(shape=x.shape, dtype=x.dtype if dtype is None else dtype, **attributes)

    return like_rule


def _arange(
    *, start: float, stop: float | None, step: float, dtype: DType | None, device: None
) -> Prediction:
    if stop is None:
        start, stop = 0, start
    if dtype is None:
        dtype = np.result_type(start, stop, step)
    require_number(dtype)
    if dtype.kind == "b":
        raise TypeError("it cannot count in bool")
    if step == 0:
        raise ValueError("step must not be 0")
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError(f"the range from {start} to {stop} by {step} has no finite length")
    # A step so large that the quotient underflows still yields the start.
    underflowed = steps == 0 and stop != start and math.copysign(1, steps) > 0
    length = 1 if underflowed else max(math.ceil(steps), 0)
    return Prediction((ArrayType(dtype, (length,)),))


def _linspace(
    *, start: complex, stop: complex, num: int, dtype: DType | None, device: None, endpoint: bool
) -> Prediction:
    natural = np.result_type(start, stop, 1.0)
    if dtype is None:
        dtype = natural
    require_number(dtype)
    require_cast(natural, dtype)
    return Prediction((ArrayType(dtype, (num,)),))


def _eye(
    *, n_rows: int, n_cols: int | None, k: int, dtype: DType | None, device: None
) -> Prediction:
    if dtype is not None:
        require_number(dtype)
    return _blank(shape=(n_rows, n_rows if n_cols is None else n_cols), dtype=dtype, device=device)


def _complete_dtype(source: DType, target: DType) -> DType:
    """Fill in the width or the unit of time that the target of a cast leaves out."""
    lacks_unit = target.kind in "mM" and np.datetime_data(target)[0] == "generic"
    if target.itemsize and not lacks_unit:
        return target
    if source.kind in "SU" and target.kind in "SU":
        characters = source.itemsize // (4 if source.kind == "U" else 1)
        return np.dtype(f"{target.kind}{characters or 1}")
    if not is_number(source) and source.kind not in "mM":
        raise TypeError(f"{target} needs a width or a unit, as in 'U32' or 'datetime64[s]'")
    return np.empty(0, source).astype(target).dtype


def _astype(x: ArrayType, *, dtype: DType, copy: bool, device: None) -> Prediction:
    require_cast(x.dtype, dtype)
    result = ArrayType(_complete_dtype(x.dtype, dtype), x.shape)
    casts = [] if x.dtype == result.dtype else [(x.dtype, result.dtype)]
    slice_size = stalls.for_casts(x.size, casts)
    return Prediction((result,), rearranges=True, slice_size=slice_size)


_SHAPE = Attribute("shape", SHAPE, positional=True)
_FILL_VALUE = Attribute("fill_value", SCALAR, positional=True)
_COMMON = (OPTIONAL_DTYPE, DEVICE)
_CONSTANTS: dict[str, Callable[..., Prediction]] = {"zeros": _blank, "ones": _ones, "empty": _blank}

OPS = [
    *(Op(name, [], rule, _SHAPE, *_COMMON) for name, rule in _CONSTANTS.items()),
    Op("full", [], _full, _SHAPE, _FILL_VALUE, *_COMMON),
    *(Op(f"{name}_like", ["x"], _like(rule), *_COMMON) for name, rule in _CONSTANTS.items()),
    Op("full_like", ["x"], _like(_full), _FILL_VALUE, *_COMMON),
    Op(
        "arange",
        [],
        _arange,
        Attribute("start", REAL, positional=True),
        Attribute("stop", optional(REAL), None, positional=True),
        Attribute("step", REAL, 1, positional=True),
        *_COMMON,
    ),
    Op(
        "linspace",
        [],
        _linspace,
        Attribute("start", SCALAR, positional=True),
        Attribute("stop", SCALAR, positional=True),
        Attribute("num", COUNT, positional=True),
        *_COMMON,
        Attribute("endpoint", FLAG, True),
        cost=MODERATE,
    ),
    Op(
        "eye",
        [],
        _eye,
        Attribute("n_rows", COUNT, positional=True),
        Attribute("n_cols", optional(COUNT), None, positional=True),
        Attribute("k", INTEGER, 0),
        *_COMMON,
    ),
    Op(
        "astype",
        ["x"],
        _astype,
        Attribute("dtype", DTYPE, positional=True),
        Attribute("copy", FLAG, True),
        DEVICE,
    ),
]
