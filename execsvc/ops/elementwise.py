"""Ops that broadcast their inputs and work element by element."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.cost import MODERATE, SIMPLE, TRANSCENDENTAL
from execsvc.ops.op import Op, Operand, OptionalInputsOp, Prediction
from execsvc.ops.promotion import (
    DType,
    as_array_type,
    empty_sample,
    narrows_to,
    require_cast,
    require_number,
    require_number_or_time,
)
from execsvc.ops.shapes import Shape, broadcast

_MAX_SAMPLE_BYTES = 2**16

_UFUNCS_BY_COST = {
    SIMPLE: """
        add subtract multiply divide negative positive abs square sign conj maximum minimum
        ceil floor trunc isfinite isinf isnan signbit copysign
        equal not_equal less less_equal greater greater_equal
        logical_and logical_or logical_xor logical_not
        bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_left_shift bitwise_right_shift
    """,
    MODERATE: "sqrt reciprocal nextafter",
    TRANSCENDENTAL: """
        floor_divide remainder pow exp log log1p log2 log10 logaddexp hypot
        sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    """,
}


def _common_shape(*operands: Operand) -> Shape:
    return broadcast(each.shape for each in operands if isinstance(each, ArrayType))


def _resolve_dtypes(ufunc: np.ufunc, dtypes: list[Any]) -> tuple[DType, ...]:
    """NumPy allocates an element of each dtype to answer, so a wide one gets a stand-in."""
    is_wide = [isinstance(each, np.dtype) and each.itemsize > _MAX_SAMPLE_BYTES for each in dtypes]
    narrow = [
        np.dtype(f"{each.kind}1") if wide else each
        for each, wide in zip(dtypes, is_wide, strict=True)
    ]
    *loop_dtypes, result = ufunc.resolve_dtypes((*narrow, None))
    if any(is_wide) and result.kind in "SU":  # Only `add` gives text, which it joins.
        characters = sum(each.itemsize // (4 if each.kind == "U" else 1) for each in dtypes)
        result = np.dtype(f"{result.kind}{characters}")
    return (*loop_dtypes, result)


def _ufunc_rule(ufunc: np.ufunc, *operands: Operand) -> Prediction:
    shape = _common_shape(*operands)
    # NumPy takes int, float and complex as weak types. Nothing is weaker than its own bool.
    dtypes: list[Any] = [
        as_array_type(each).dtype if isinstance(each, ArrayType) or each is bool else each
        for each in operands
    ]
    try:
        *loop_dtypes, dtype = _resolve_dtypes(ufunc, dtypes)
        casts = [
            (operand.dtype, loop_dtype)
            for operand, loop_dtype in zip(operands, loop_dtypes, strict=True)
            if isinstance(operand, ArrayType)
        ]
        # The logical ops claim to take anything, and then fail to cast a record to bool.
        for source, target in casts:
            require_cast(source, target)
    except TypeError:
        which = "this dtype" if len(operands) == 1 else "these dtypes"
        raise TypeError(f"it is not defined for {which}") from None
    result = ArrayType(dtype, shape)
    return Prediction((result,), slice_size=stalls.for_casts(result.size, casts))


def _ufunc_op(name: str, cost: int) -> Op:
    ufunc = getattr(np, name)
    inputs = ["x"] if ufunc.nin == 1 else ["x1", "x2"]
    rule = partial(_ufunc_rule, ufunc)
    return Op(name, inputs, rule, cost=cost, weak_scalars=True, ufunc=ufunc)


def _sampled_rule(function: Callable[[Any], Any], x: ArrayType) -> Prediction:
    require_number(x.dtype)
    return Prediction((ArrayType(function(empty_sample(x)).dtype, x.shape),))


def _where(condition: Operand, x1: Operand, x2: Operand) -> Prediction:
    shape = _common_shape(condition, x1, x2)
    require_cast(as_array_type(condition).dtype, np.dtype(bool))
    dtype = np.result_type(empty_sample(x1), empty_sample(x2))
    result = ArrayType(dtype, shape)
    # Left to np.where, a Python int that is out of range would silently wrap.
    targets = (np.dtype(bool), dtype, dtype)
    casts = [
        (operand.dtype, target)
        for operand, target in zip((condition, x1, x2), targets, strict=True)
        if isinstance(operand, ArrayType)
    ]
    slice_size = stalls.for_casts(result.size, casts)
    return Prediction((result,), scalar_dtypes=targets, slice_size=slice_size)


def _clip(x: Operand, *bounds: Operand, has_min: bool, has_max: bool) -> Prediction:
    shape = _common_shape(x, *bounds)
    for operand in (x, *bounds):
        require_number_or_time(as_array_type(operand).dtype)
    array = as_array_type(x)
    samples = [
        empty_sample(array if narrows_to(getattr(each, "dtype", None), array.dtype) else each)
        for each in bounds
    ]
    low = samples[0] if has_min else None
    high = samples[-1] if has_max else None
    dtype = np.clip(empty_sample(array), low, high).dtype
    scalar_dtypes = (array.dtype, *(None for _ in bounds))
    return Prediction((ArrayType(dtype, shape),), scalar_dtypes=scalar_dtypes)


OPS = [
    *(_ufunc_op(name, cost) for cost, names in _UFUNCS_BY_COST.items() for name in names.split()),
    Op(
        "stop_gradient",
        ["x"],
        lambda x: Prediction((x,), work=0, rearranges=True),
        doc="The same values, through which no gradient flows.",
    ),
    # Its kernel corrects NumPy's results for complex numbers that are not finite.
    Op("expm1", ["x"], partial(_ufunc_rule, np.expm1), cost=2 * TRANSCENDENTAL, weak_scalars=True),
    Op("round", ["x"], partial(_sampled_rule, np.round)),
    Op("real", ["x"], partial(_sampled_rule, np.real)),
    Op("imag", ["x"], partial(_sampled_rule, np.imag)),
    Op("where", ["condition", "x1", "x2"], _where, cost=MODERATE, weak_scalars=True),
    OptionalInputsOp(
        "clip",
        ["x"],
        _clip,
        optional=("min", "max"),
        by_position=True,
        cost=MODERATE,
        weak_scalars=True,
        doc="Each element, kept between the bounds, in the dtype of `x`.",
    ),
]
