"""Activations, normalisation and the ops on classes that small networks need."""

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import AXES, COUNT, FLAG, INTEGER, OPTIONAL_DTYPE, REAL, Attribute
from execsvc.ops.cost import MODERATE, SIMPLE, SORTING, TRANSCENDENTAL, extent
from execsvc.ops.op import Op, OptionalInputsOp, Prediction
from execsvc.ops.precision import float_dtype, require_real
from execsvc.ops.promotion import INDEX_DTYPE, DType, require_number
from execsvc.ops.shapes import Axes, broadcast, replace_axis, resolve_axes, resolve_axis

# These kernels make several calls to NumPy, which take time at any size.
_SETUP_WORK = 300


def _relu(x: ArrayType) -> Prediction:
    require_real(x.dtype)
    return Prediction((ArrayType(np.result_type(x.dtype), x.shape),))


def _sigmoid(x: ArrayType) -> Prediction:
    return Prediction((ArrayType(float_dtype(x.dtype), x.shape),))


def _softmax(x: ArrayType, *, axis: int) -> Prediction:
    resolve_axis(axis, len(x.shape))
    return _sigmoid(x)._replace(work=extent(x.shape) + _SETUP_WORK)


def _layer_norm(
    x: ArrayType, *affine: ArrayType, axis: Axes, eps: float, has_weight: bool, has_bias: bool
) -> Prediction:
    resolve_axes(axis, len(x.shape))
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, and is {eps}")
    if broadcast(each.shape for each in (x, *affine)) != x.shape:
        raise ValueError("weight and bias must broadcast to the shape of x")
    dtype = float_dtype(*(each.dtype for each in (x, *affine)))
    return Prediction((ArrayType(dtype, x.shape),), work=extent(x.shape) + 2 * _SETUP_WORK)


def _top_k(x: ArrayType, *, k: int, axis: int, largest: bool) -> Prediction:
    require_real(x.dtype)
    axis = resolve_axis(axis, len(x.shape))
    if k > x.shape[axis]:
        raise ValueError(f"k is {k}, but axis {axis} has only {x.shape[axis]} elements")
    shape = replace_axis(x.shape, axis, (k,))
    outputs = ArrayType(x.dtype, shape), ArrayType(INDEX_DTYPE, shape)
    return Prediction(outputs, work=extent(x.shape) + _SETUP_WORK)


def _one_hot(x: ArrayType, *, num_classes: int, dtype: DType | None) -> Prediction:
    if x.dtype.kind not in "iu":
        raise TypeError(f"classes must be integers, not {x.dtype}")
    dtype = np.dtype(np.int64) if dtype is None else dtype
    require_number(dtype)
    shape = (*x.shape, num_classes)
    return Prediction((ArrayType(dtype, shape),), work=extent(shape) + 3 * _SETUP_WORK)


_AXIS = Attribute("axis", INTEGER, -1)

OPS = [
    Op("relu", ["x"], _relu, cost=SIMPLE, doc="The larger of x and 0."),
    Op("sigmoid", ["x"], _sigmoid, cost=TRANSCENDENTAL, doc="1 / (1 + exp(-x))."),
    Op(
        "softmax",
        ["x"],
        _softmax,
        _AXIS,
        cost=TRANSCENDENTAL,
        doc="exp(x), scaled to add up to 1 along an axis.",
    ),
    Op(
        "log_softmax",
        ["x"],
        _softmax,
        _AXIS,
        cost=TRANSCENDENTAL,
        doc="The logarithm of `softmax`, without underflow.",
    ),
    OptionalInputsOp(
        "layer_norm",
        ["x"],
        _layer_norm,
        Attribute("axis", AXES, -1),
        Attribute("eps", REAL, 1e-5),
        optional=["weight", "bias"],
        by_position=True,
        cost=TRANSCENDENTAL,
        doc="x with mean 0 and variance 1 over the axes, times weight, plus bias.",
    ),
    Op(
        "top_k",
        ["x"],
        _top_k,
        Attribute("k", COUNT, positional=True),
        _AXIS,
        Attribute("largest", FLAG, True),
        cost=SORTING,
        fields=("values", "indices"),
        doc="The k largest or smallest elements, in order. Of equals, the first comes first.",
    ),
    Op(
        "one_hot",
        ["x"],
        _one_hot,
        Attribute("num_classes", COUNT, positional=True),
        OPTIONAL_DTYPE,
        cost=MODERATE,
        doc="A new last axis that is 1 at each class and 0 elsewhere.",
    ),
]
