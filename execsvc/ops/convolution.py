"""Convolution in torch's layout, and the two adjoints that its derivatives take."""

import math
from functools import partial
from typing import Any

from execsvc.items.arraytype import ArrayType
from execsvc.ops.adjoints import adjoint_of
from execsvc.ops.attributes import AXES, COUNT, SHAPE, Attribute, Kind
from execsvc.ops.cost import extent
from execsvc.ops.linalg import product_work
from execsvc.ops.op import Op, OptionalInputsOp, Prediction
from execsvc.ops.precision import accumulator_dtype, float_dtype
from execsvc.ops.promotion import DType
from execsvc.ops.shapes import Shape
from execsvc.ops.windows import PerAxis, Window, counts, per_axis, slide

# Python steps through the taps, and keeps a record of each.
_MAX_WINDOW = 2**16
_WORK_PER_TAP = 1_000
_SETUP_WORK = 20_000


def convolution_windows(
    x: Shape, weight: Shape, *, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis
) -> list[Window]:
    sizes = weight[2:]
    ndim = len(sizes)
    if max(sizes) > _MAX_WINDOW:
        raise ValueError(f"a window is at most {_MAX_WINDOW} long; for a longer one, use `rfft`")
    strides, dilations = per_axis("stride", stride, ndim), per_axis("dilation", dilation, ndim)
    if padding == "same":
        if max(strides) > 1:
            raise ValueError("padding='same' needs a stride of 1")
        totals = [(size - 1) * step for size, step in zip(sizes, dilations, strict=True)]
    else:
        sides = per_axis("padding", 0 if isinstance(padding, str) else padding, ndim, least=0)
        totals = [2 * side for side in sides]
    axes = zip(x[-ndim:], sizes, strides, dilations, totals, strict=True)
    return [
        slide(length, size, step, gap, before=total // 2, after=total - total // 2)
        for length, size, step, gap, total in axes
    ]


def _convolve(x: Shape, weight: Shape, dtype: DType, groups: int, **geometry: Any) -> Prediction:
    ndim = len(weight) - 2
    if ndim not in (1, 2) or len(x) <= ndim:
        raise ValueError(
            "x must be (batch, channels, *size) and weight (outputs, channels / groups, *window), "
            f"with 1 or 2 axes of size; they are {x} and {weight}"
        )
    batch, channels, outputs = x[: -ndim - 1], x[-ndim - 1], weight[0]
    if groups == 0 or outputs % groups or 0 in weight[:2]:
        raise ValueError(f"a weight of shape {weight} does not divide into {groups} groups")
    if channels != weight[1] * groups:
        raise ValueError(f"x has {channels} channels, but the weight takes {weight[1] * groups}")
    positions = counts(convolution_windows(x, weight, **geometry))
    columns = extent(batch + positions)
    product = product_work(outputs // groups, extent(weight[1:]), columns, accumulator_dtype(dtype))
    work = 2 * groups * product + math.prod(weight[2:]) * _WORK_PER_TAP + _SETUP_WORK
    return Prediction((ArrayType(dtype, (*batch, outputs, *positions)),), work=work)


def _conv(
    ndim: int, x: ArrayType, weight: ArrayType, *bias: ArrayType, has_bias: bool, **attributes: Any
) -> Prediction:
    if len(weight.shape) != ndim + 2:
        raise ValueError(f"the weight needs {ndim + 2} dimensions, not {len(weight.shape)}")
    if has_bias and bias[0].shape != weight.shape[:1]:
        raise ValueError(f"the bias needs the shape {weight.shape[:1]}, not {bias[0].shape}")
    dtype = float_dtype(*(each.dtype for each in (x, weight, *bias)))
    return _convolve(x.shape, weight.shape, dtype, **attributes)


def _input_adjoint(y: ArrayType, weight: ArrayType, *, shape: Shape, **rest: Any) -> Prediction:
    forward = _convolve(shape, weight.shape, float_dtype(y.dtype, weight.dtype), **rest)
    return adjoint_of(forward, y, shape)


def _weight_adjoint(y: ArrayType, x: ArrayType, *, shape: Shape, **rest: Any) -> Prediction:
    return adjoint_of(_convolve(x.shape, shape, float_dtype(y.dtype, x.dtype), **rest), y, shape)


def _check_padding(value: Any) -> Any:
    return value if isinstance(value, str) and value in ("same", "valid") else AXES.to_wire(value)


_PADDING = Kind("an int, a tuple of ints, 'same' or 'valid'", _check_padding, _check_padding)
_GEOMETRY = (
    Attribute("stride", AXES, 1),
    Attribute("padding", _PADDING, 0),
    Attribute("dilation", AXES, 1),
    Attribute("groups", COUNT, 1),
)
_SHAPE = Attribute("shape", SHAPE)

OPS = [
    *(
        OptionalInputsOp(
            f"conv{ndim}d",
            ["x", "weight"],
            partial(_conv, ndim),
            *_GEOMETRY,
            optional=["bias"],
            by_position=True,
            doc=f"The cross-correlation of x, which is (batch, channels, {axes}), with the weight.",
        )
        for ndim, axes in ((1, "length"), (2, "height, width"))
    ),
    Op(
        "conv_input_adjoint",
        ["y", "weight"],
        _input_adjoint,
        _SHAPE,
        *_GEOMETRY,
        doc="The transposed convolution: the gradient for an x of this shape.",
    ),
    Op(
        "conv_weight_adjoint",
        ["y", "x"],
        _weight_adjoint,
        _SHAPE,
        *_GEOMETRY,
        doc="A convolution's gradient for a weight of this shape.",
    ),
]
