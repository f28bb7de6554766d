"""Ops that broadcast their inputs and work element by element."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import FLAG, Attribute
from execsvc.ops.cost import MODERATE, SIMPLE, TRANSCENDENTAL
from execsvc.ops.op import Bound, Op, Operand, Prediction
from execsvc.ops.promotion import (
    as_array_type,
    empty_sample,
    require_cast,
    require_number,
    require_number_or_time,
)
from execsvc.ops.shapes import Shape, broadcast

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
        floor_divide remainder pow exp expm1 log log1p log2 log10 logaddexp hypot
        sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh
    """,
}


def _common_shape(*operands: Operand) -> Shape:
    return broadcast(each.shape for each in operands if isinstance(each, ArrayType))


def _ufunc_rule(ufunc: np.ufunc, *operands: Operand) -> Prediction:
    shape = _common_shape(*operands)
    # NumPy takes int, float and complex as weak types. Nothing is weaker than its own bool.
    dtypes: list[Any] = [
        as_array_type(each).dtype if isinstance(each, ArrayType) or each is bool else each
        for each in operands
    ]
    try:
        *loop_dtypes, dtype = ufunc.resolve_dtypes((*dtypes, None))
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
    low = empty_sample(bounds[0]) if has_min else None
    high = empty_sample(bounds[-1]) if has_max else None
    dtype = np.clip(empty_sample(array), low, high).dtype
    scalar_dtypes = (array.dtype, *(None for _ in bounds))
    return Prediction((ArrayType(dtype, shape),), scalar_dtypes=scalar_dtypes)


class _ClipOp(Op):
    """The bounds are optional inputs, and two attributes say which of them are present."""

    @property
    def signature(self) -> str:
        return "clip(x, min=None, max=None)"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        if not args:
            raise self._misuse("needs an input")
        given = self._name_values(args, ("min", "max"), kwargs)
        low, high = given.pop("min", None), given.pop("max", None)
        if given:
            raise self._misuse(f"has no attribute {next(iter(given))!r}")
        bounds = [bound for bound in (low, high) if bound is not None]
        present = {"has_min": low is not None, "has_max": high is not None}
        return (args[0], *bounds), self.pack_attrs(present)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        return 1 + int(attributes["has_min"]) + int(attributes["has_max"])


OPS = [
    *(_ufunc_op(name, cost) for cost, names in _UFUNCS_BY_COST.items() for name in names.split()),
    Op("stop_gradient", ["x"], lambda x: Prediction((x,), work=0, rearranges=True)),
    Op("round", ["x"], partial(_sampled_rule, np.round)),
    Op("real", ["x"], partial(_sampled_rule, np.real)),
    Op("imag", ["x"], partial(_sampled_rule, np.imag)),
    Op("where", ["condition", "x1", "x2"], _where, cost=MODERATE, weak_scalars=True),
    _ClipOp(
        "clip",
        ["x"],
        _clip,
        Attribute("has_min", FLAG, False),
        Attribute("has_max", FLAG, False),
        cost=MODERATE,
        weak_scalars=True,
    ),
]
