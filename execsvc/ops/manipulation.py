"""Ops that change shapes, and join or split arrays."""

import math

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import AXES, FLAG, INTEGER, INTEGERS, SHAPE, Attribute, optional
from execsvc.ops.op import MAX_OUTPUTS, Op, Prediction, VariadicOp
from execsvc.ops.promotion import DType
from execsvc.ops.shapes import (
    Axes,
    Shape,
    broadcast,
    replace_axis,
    resolve_axes,
    resolve_axis,
    without_axes,
)


def _view(x: ArrayType, shape: Shape) -> Prediction:
    """Predict a result that only has new strides, and so takes no time whatever its size."""
    return Prediction((ArrayType(x.dtype, shape),), work=0, rearranges=True)


def _reshape(x: ArrayType, *, shape: Shape, copy: bool | None) -> Prediction:
    if shape.count(-1) > 1 or any(length < -1 for length in shape):
        raise ValueError(f"shape {shape} may hold one -1, and no other negative length")
    known = math.prod(length for length in shape if length != -1)
    resolved = tuple(x.size // known if length == -1 and known else length for length in shape)
    if -1 in resolved or math.prod(resolved) != x.size:
        raise ValueError(f"{x.size} elements do not make shape {shape}")
    # Not a view for sure: that depends on strides, which a rule does not know.
    return Prediction((ArrayType(x.dtype, resolved),), rearranges=True)


def _permute_dims(x: ArrayType, *, axes: tuple[int, ...]) -> Prediction:
    if len(axes) != len(x.shape):
        raise ValueError(f"axes {axes} must name each of the {len(x.shape)} axes once")
    return _view(x, tuple(x.shape[axis] for axis in resolve_axes(axes, len(x.shape))))


def _matrix_transpose(x: ArrayType) -> Prediction:
    if len(x.shape) < 2:
        raise ValueError("it needs at least two dimensions")
    return _view(x, (*x.shape[:-2], x.shape[-1], x.shape[-2]))


def _moveaxis(x: ArrayType, *, source: Axes, destination: Axes) -> Prediction:
    sources = resolve_axes(source, len(x.shape))
    destinations = resolve_axes(destination, len(x.shape))
    if len(sources) != len(destinations):
        raise ValueError("source and destination must name the same number of axes")
    shape = list(without_axes(x.shape, sources))
    for target, origin in sorted(zip(destinations, sources, strict=True)):
        shape.insert(target, x.shape[origin])
    return _view(x, tuple(shape))


def _expand_dims(x: ArrayType, *, axis: int | tuple[int, ...]) -> Prediction:
    ndim = len(x.shape) + (1 if isinstance(axis, int) else len(axis))
    shape = list(x.shape)
    for each in sorted(resolve_axes(axis, ndim)):
        shape.insert(each, 1)
    return _view(x, tuple(shape))


def _squeeze(x: ArrayType, *, axis: Axes) -> Prediction:
    axes = resolve_axes(axis, len(x.shape))
    for each in axes:
        if x.shape[each] != 1:
            raise ValueError(f"axis {each} has length {x.shape[each]}, not 1")
    return _view(x, without_axes(x.shape, axes))


def _flip(x: ArrayType, *, axis: Axes) -> Prediction:
    resolve_axes(axis, len(x.shape))
    return _view(x, x.shape)


def _broadcast_to(x: ArrayType, *, shape: Shape) -> Prediction:
    if broadcast([x.shape, shape]) != shape:
        raise ValueError(f"it does not broadcast to shape {shape}")
    return Prediction((ArrayType(x.dtype, shape),), work=0)


def _broadcast_arrays(*arrays: ArrayType) -> Prediction:
    shape = broadcast(array.shape for array in arrays)
    return Prediction(tuple(ArrayType(array.dtype, shape) for array in arrays), work=0)


def _joined(arrays: tuple[ArrayType, ...], shape: Shape) -> Prediction:
    dtypes: list[DType] = list(dict.fromkeys(array.dtype for array in arrays))
    try:
        dtype = np.result_type(*dtypes)
    except TypeError:
        raise TypeError("the inputs have no common dtype") from None
    for each in dtypes:
        if not np.can_cast(each, dtype, "same_kind"):
            raise TypeError(f"{each} cannot be joined to {dtype} without a cast")
    slice_size = stalls.for_casts(math.prod(shape), [(each, dtype) for each in dtypes])
    return Prediction((ArrayType(dtype, shape),), rearranges=True, slice_size=slice_size)


def _concat(*arrays: ArrayType, axis: int | None) -> Prediction:
    if axis is None:
        return _joined(arrays, (sum(array.size for array in arrays),))
    first = arrays[0].shape
    axis = resolve_axis(axis, len(first))
    others = replace_axis(first, axis, ())
    for position, (_, shape) in enumerate(arrays):
        if len(shape) != len(first) or replace_axis(shape, axis, ()) != others:
            raise ValueError(
                f"input {position} has shape {shape}, which differs from {first} "
                f"on an axis other than {axis}"
            )
    return _joined(arrays, replace_axis(first, axis, (sum(each.shape[axis] for each in arrays),)))


def _stack(*arrays: ArrayType, axis: int) -> Prediction:
    first = arrays[0].shape
    axis = resolve_axis(axis, len(first) + 1)
    for position, (_, shape) in enumerate(arrays):
        if shape != first:
            raise ValueError(f"input {position} has shape {shape}, but input 0 has {first}")
    return _joined(arrays, (*first[:axis], len(arrays), *first[axis:]))


def _unstack(x: ArrayType, *, axis: int) -> Prediction:
    axis = resolve_axis(axis, len(x.shape))
    count = x.shape[axis]
    if count > MAX_OUTPUTS:
        raise ValueError(f"it would have {count} outputs, and the limit is {MAX_OUTPUTS}")
    part = ArrayType(x.dtype, replace_axis(x.shape, axis, ()))
    return Prediction((part,) * count, rearranges=True)


_FIRST_AXIS = Attribute("axis", INTEGER, 0)

OPS = [
    Op(
        "reshape",
        ["x"],
        _reshape,
        Attribute("shape", INTEGERS, positional=True),
        Attribute("copy", optional(FLAG), None),
    ),
    Op("permute_dims", ["x"], _permute_dims, Attribute("axes", INTEGERS, positional=True)),
    Op("matrix_transpose", ["x"], _matrix_transpose),
    Op(
        "moveaxis",
        ["x"],
        _moveaxis,
        Attribute("source", AXES, positional=True),
        Attribute("destination", AXES, positional=True),
    ),
    Op("expand_dims", ["x"], _expand_dims, Attribute("axis", AXES, 0, positional=True)),
    Op("squeeze", ["x"], _squeeze, Attribute("axis", AXES, positional=True)),
    Op("flip", ["x"], _flip, Attribute("axis", optional(AXES), None)),
    Op("broadcast_to", ["x"], _broadcast_to, Attribute("shape", SHAPE, positional=True)),
    VariadicOp("broadcast_arrays", ["*arrays"], _broadcast_arrays, outputs=lambda inputs: inputs),
    VariadicOp("concat", ["arrays"], _concat, Attribute("axis", optional(INTEGER), 0)),
    VariadicOp("stack", ["arrays"], _stack, _FIRST_AXIS),
    Op("unstack", ["x"], _unstack, _FIRST_AXIS, outputs=lambda inputs: None),
]
