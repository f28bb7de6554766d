"""Padding and resizing, and their adjoints."""

from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.adjoints import adjoint_of
from execsvc.ops.attributes import FLAG, INTEGERS, SCALAR, SHAPE, Attribute, one_of
from execsvc.ops.cost import MODERATE, extent
from execsvc.ops.op import Op, Prediction
from execsvc.ops.precision import float_dtype, require_real
from execsvc.ops.promotion import require_cast, require_number
from execsvc.ops.shapes import Shape, resolve_axes

# The weights for an axis take some hundred bytes for each of its pixels.
MAX_RESIZED_LENGTH = 2**18
_WORK_PER_PADDED_AXIS = 6_000
_WORK_PER_RESIZED_AXIS = 4_000


def padded_sides(pad: Shape, ndim: int) -> dict[int, tuple[int, int]]:
    """Map axes to what goes before and after them. As in torch, the last axis is given first."""
    if len(pad) % 2 or len(pad) > 2 * ndim:
        raise ValueError(f"pad needs two numbers for each of up to {ndim} axes, not {pad}")
    return {ndim - 1 - each: (pad[2 * each], pad[2 * each + 1]) for each in range(len(pad) // 2)}


def _check_sides(length: int, sides: tuple[int, int], mode: str) -> None:
    if mode == "constant":
        if length + sum(min(side, 0) for side in sides) < 0:
            raise ValueError(f"the padding {sides} crops more than an axis of {length} has")
        return
    most = {"reflect": length - 1, "circular": length}.get(mode, max(sides))
    if length == 0 or min(sides) < 0 or max(sides) > most:
        raise ValueError(f"mode={mode!r} cannot pad an axis of {length} by {sides}")


def _pad(x: ArrayType, *, pad: Shape, mode: str, value: complex = 0) -> Prediction:
    require_number(x.dtype)
    if value != 0:
        if mode != "constant":
            raise ValueError(f"mode={mode!r} takes no value")
        require_cast(np.asarray(value).dtype, x.dtype)
        np.full((), value, x.dtype)  # Refuses an int that is out of range.
    shape = list(x.shape)
    for axis, sides in padded_sides(pad, len(shape)).items():
        _check_sides(shape[axis], sides, mode)
        shape[axis] += sum(sides)
    work = extent(shape) + len(pad) // 2 * _WORK_PER_PADDED_AXIS
    return Prediction((ArrayType(x.dtype, tuple(shape)),), work=work)


def _pad_adjoint(y: ArrayType, *, shape: Shape, pad: Shape, mode: str) -> Prediction:
    return adjoint_of(_pad(ArrayType(y.dtype, shape), pad=pad, mode=mode), y, shape)


def _resize(
    x: ArrayType, *, size: Shape, mode: str, antialias: bool, align_corners: bool, axes: Shape
) -> Prediction:
    require_real(x.dtype)
    if mode != "bilinear" and (antialias or align_corners):
        raise ValueError("antialias and align_corners are for mode='bilinear'")
    if mode == "bilinear" and (
        x.dtype.kind == "b" or (x.dtype.kind in "iu" and x.dtype.itemsize > 4)
    ):
        raise TypeError(f"it cannot blend {x.dtype}; use `astype` first, or mode='nearest'")
    if antialias and align_corners:
        raise ValueError("antialias and align_corners do not go together")
    if len(size) != 2 or len(axes) != 2:
        raise ValueError("it takes a size of (height, width), and two axes")
    shape = list(x.shape)
    for axis, length in zip(resolve_axes(axes, len(shape)), size, strict=True):
        if not (0 < length <= MAX_RESIZED_LENGTH and 0 < shape[axis] <= MAX_RESIZED_LENGTH):
            raise ValueError(
                f"it cannot resize {shape[axis]} pixels to {length}: "
                f"each must be from 1 to {MAX_RESIZED_LENGTH}"
            )
        shape[axis] = length
    work = extent(x.shape) + extent(shape) + len(size) * _WORK_PER_RESIZED_AXIS
    return Prediction((ArrayType(x.dtype, tuple(shape)),), work=work)


def _resize_adjoint(y: ArrayType, *, shape: Shape, **attributes: Any) -> Prediction:
    return adjoint_of(_resize(ArrayType(float_dtype(y.dtype), shape), **attributes), y, shape)


_PADDING = (
    Attribute("pad", INTEGERS, positional=True),
    Attribute("mode", one_of("constant", "reflect", "replicate", "circular"), "constant"),
)
_RESIZING = (
    Attribute("size", SHAPE, positional=True),
    Attribute("mode", one_of("bilinear", "nearest", "nearest-exact"), "bilinear"),
    Attribute("antialias", FLAG, False),
    Attribute("align_corners", FLAG, False),
    Attribute("axes", INTEGERS, (-2, -1)),
)
_SHAPE = Attribute("shape", SHAPE)

OPS = [
    Op(
        "pad",
        ["x"],
        _pad,
        *_PADDING,
        Attribute("value", SCALAR, 0),
        doc="x with borders of (left, right, top, bottom, ...), from the last axis backwards.",
    ),
    Op(
        "pad_adjoint",
        ["y"],
        _pad_adjoint,
        *_PADDING,
        _SHAPE,
        doc="The gradient of `pad` for an x of this shape.",
    ),
    Op(
        "resize",
        ["x"],
        _resize,
        *_RESIZING,
        cost=MODERATE,
        doc="Images resampled to a size of (height, width), in the same dtype.",
    ),
    Op(
        "resize_adjoint",
        ["y"],
        _resize_adjoint,
        *_RESIZING,
        _SHAPE,
        cost=MODERATE,
        doc="The gradient of `resize` for an x of this shape.",
    ),
]
