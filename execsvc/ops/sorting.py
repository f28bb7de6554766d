"""Ops that sort, search, or find the distinct values."""

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import FLAG, INTEGER, Attribute, one_of
from execsvc.ops.cost import SORTING, extent
from execsvc.ops.op import Op, Operand, OptionalInputsOp, Prediction
from execsvc.ops.promotion import (
    INDEX_DTYPE,
    DType,
    as_array_type,
    empty_sample,
    require_number_or_time,
)
from execsvc.ops.shapes import resolve_axis


def _require_sortable(x: ArrayType) -> None:
    if x.dtype.names is None:
        return
    fields = max(stalls.count_fields(x.dtype), 1)
    if x.size * fields > stalls.MAX_SORTED_FIELDS:
        raise ValueError(
            f"sorting {x.size} records would stall the daemon, and the limit for this dtype is "
            f"{stalls.MAX_SORTED_FIELDS // fields}; use `argsort` on a field, and then `take`"
        )


def _sort(x: ArrayType, *, axis: int, descending: bool, stable: bool) -> Prediction:
    resolve_axis(axis, len(x.shape))
    _require_sortable(x)
    return Prediction((x,), rearranges=True)


def _argsort(x: ArrayType, *, axis: int, descending: bool, stable: bool) -> Prediction:
    resolve_axis(axis, len(x.shape))
    _require_sortable(x)
    return Prediction((ArrayType(INDEX_DTYPE, x.shape),))


def _distinct(x: ArrayType, *index_shapes: tuple[int, ...]) -> Prediction:
    _require_sortable(x)
    values = ArrayType(x.dtype, (x.size,))
    indices = (ArrayType(INDEX_DTYPE, shape) for shape in index_shapes)
    return Prediction((values, *indices), exact=False, rearranges=True)


def _unique_counts(x: ArrayType) -> Prediction:
    return _distinct(x, (x.size,))


def _unique_inverse(x: ArrayType) -> Prediction:
    return _distinct(x, x.shape)._replace(open_axes=((0,), ()))


def _unique_all(x: ArrayType) -> Prediction:
    return _distinct(x, (x.size,), x.shape, (x.size,))._replace(open_axes=((0,), (0,), (), (0,)))


def _compared_as(x1: Operand, x2: Operand) -> tuple[DType, DType]:
    """Return each input's dtype. A Python float takes the precision of the array beside it."""
    first, second = as_array_type(x1).dtype, as_array_type(x2).dtype
    require_number_or_time(first)
    require_number_or_time(second)
    common = np.result_type(empty_sample(x1), empty_sample(x2))
    # An int stays wide, so that one outside a narrow dtype is just not found.
    return (common, common) if common.kind in "fc" or common == np.uint64 else (first, second)


def _searchsorted(
    x1: Operand, x2: Operand, *sorter: Operand, side: str, has_sorter: bool
) -> Prediction:
    dtypes = _compared_as(x1, x2)
    shape = as_array_type(x1).shape
    if len(shape) != 1:
        raise ValueError("the sorted array must have one dimension")
    for order in map(as_array_type, sorter):
        if order.dtype.kind not in "iu" or order.shape != shape:
            raise ValueError(f"the sorter must be integers of shape {shape}")
    result = ArrayType(INDEX_DTYPE, as_array_type(x2).shape)
    return Prediction((result,), scalar_dtypes=(*dtypes, *(None for _ in sorter)))


def _isin(x1: Operand, x2: Operand, *, invert: bool) -> Prediction:
    shape, members = as_array_type(x1).shape, as_array_type(x2).shape
    return Prediction(
        (ArrayType(np.dtype(bool), shape),),
        work=extent(shape) + extent(members),
        scalar_dtypes=_compared_as(x1, x2),
    )


_ORDER = (
    Attribute("axis", INTEGER, -1),
    Attribute("descending", FLAG, False),
    Attribute("stable", FLAG, True),
)

OPS = [
    Op("sort", ["x"], _sort, *_ORDER, cost=SORTING),
    Op("argsort", ["x"], _argsort, *_ORDER, cost=SORTING),
    Op("unique_values", ["x"], _distinct, cost=2 * SORTING, doc="The distinct values, sorted."),
    Op("unique_counts", ["x"], _unique_counts, cost=2 * SORTING, fields=("values", "counts")),
    Op(
        "unique_inverse",
        ["x"],
        _unique_inverse,
        cost=2 * SORTING,
        fields=("values", "inverse_indices"),
    ),
    Op(
        "unique_all",
        ["x"],
        _unique_all,
        cost=2 * SORTING,
        fields=("values", "indices", "inverse_indices", "counts"),
    ),
    OptionalInputsOp(
        "searchsorted",
        ["x1", "x2"],
        _searchsorted,
        Attribute("side", one_of("left", "right"), "left"),
        optional=("sorter",),
        cost=SORTING,
        weak_scalars=True,
    ),
    Op(
        "isin",
        ["x1", "x2"],
        _isin,
        Attribute("invert", FLAG, False),
        cost=2 * SORTING,
        weak_scalars=True,
        doc="Whether each element of `x1` is in `x2`.",
    ),
]
