"""Pooling over the last axes, and the ops that its derivatives take."""

import math
from functools import partial
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.adjoints import adjoint_of
from execsvc.ops.attributes import AXES, COUNT, FLAG, SHAPE, Attribute, optional
from execsvc.ops.cost import extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.precision import float_dtype, require_real
from execsvc.ops.promotion import INDEX_DTYPE, DType
from execsvc.ops.shapes import Shape
from execsvc.ops.windows import PerAxis, Window, counts, per_axis, slide

# Without a limit, a window over a tiny input could have any number of taps to step through.
_MAX_PADDING = 4096
_WORK_PER_TAP = 2_000
_SETUP_WORK = 10_000


def pooling_windows(
    shape: Shape,
    *,
    ndim: int,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    ceil_mode: bool,
    dilation: PerAxis = 1,
) -> list[Window]:
    if ndim not in (1, 2) or len(shape) < ndim:
        raise ValueError(f"it cannot pool over {ndim} axes of the shape {shape}")
    sizes = per_axis("kernel_size", kernel_size, ndim)
    strides = sizes if stride is None else per_axis("stride", stride, ndim)
    gaps, sides = per_axis("dilation", dilation, ndim), per_axis("padding", padding, ndim, least=0)
    windows = []
    for length, size, step, gap, side in zip(
        shape[-ndim:], sizes, strides, gaps, sides, strict=True
    ):
        if side > min(size // 2, _MAX_PADDING):
            raise ValueError(f"padding may be at most half of kernel_size, and {_MAX_PADDING}")
        if side and gap > length > 0:
            raise ValueError(f"with a dilation of {gap}, a window could hold nothing but padding")
        windows.append(slide(length, size, step, gap, side, side, ceil_mode))
    return windows


def _pool(shape: Shape, dtype: DType, **geometry: Any) -> Prediction:
    windows = pooling_windows(shape, **geometry)
    pooled = shape[: -len(windows)] + counts(windows)
    taps = math.prod(window.size for window in windows)
    work = extent(shape) + taps * (extent(pooled) + _WORK_PER_TAP) + _SETUP_WORK
    return Prediction((ArrayType(dtype, pooled),), work=work)


def _max_pool(x: ArrayType, **geometry: Any) -> Prediction:
    require_real(x.dtype)
    return _pool(x.shape, np.result_type(x.dtype), **geometry)


def _max_pool_indices(x: ArrayType, **geometry: Any) -> Prediction:
    require_real(x.dtype)
    return _pool(x.shape, INDEX_DTYPE, **geometry)


def _avg_pool(x: ArrayType, *, count_include_pad: bool, **geometry: Any) -> Prediction:
    return _pool(x.shape, float_dtype(x.dtype), **geometry)


def _avg_pool_adjoint(y: ArrayType, *, shape: Shape, **attributes: Any) -> Prediction:
    return adjoint_of(_avg_pool(ArrayType(y.dtype, shape), **attributes), y, shape)


_WINDOW = (
    Attribute("kernel_size", AXES, positional=True),
    Attribute("stride", optional(AXES), None),
    Attribute("padding", AXES, 0),
    Attribute("ceil_mode", FLAG, False),
)
_MAX = (*_WINDOW, Attribute("dilation", AXES, 1))
_AVERAGE = (*_WINDOW, Attribute("count_include_pad", FLAG, True))
_NDIM = Attribute("ndim", COUNT)

OPS = [
    *(
        Op(
            f"{name}_pool{ndim}d",
            ["x"],
            partial(rule, ndim=ndim),
            *attributes,
            doc=f"The {result} of each window on the last {axes}.",
        )
        for name, rule, attributes, result in (
            ("max", _max_pool, _MAX, "largest element"),
            ("avg", _avg_pool, _AVERAGE, "mean"),
        )
        for ndim, axes in ((1, "axis"), (2, "two axes"))
    ),
    Op(
        "max_pool_indices",
        ["x"],
        _max_pool_indices,
        *_MAX,
        _NDIM,
        cost=8,
        doc="Where in the whole of x, flattened, each window has its first largest element.",
    ),
    Op(
        "avg_pool_adjoint",
        ["y"],
        _avg_pool_adjoint,
        *_AVERAGE,
        _NDIM,
        Attribute("shape", SHAPE),
        doc="Average pooling's gradient for an x of this shape.",
    ),
]
