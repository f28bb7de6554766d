"""Ops that sort, or find the distinct values."""

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import FLAG, INTEGER, Attribute
from execsvc.ops.cost import SORTING
from execsvc.ops.op import Op, Prediction
from execsvc.ops.promotion import INDEX_DTYPE
from execsvc.ops.shapes import resolve_axis

# Emptying a hash table of this many values takes NumPy a few milliseconds, with the GIL.
_MAX_HASHED = 2**15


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


def _unique_values(x: ArrayType) -> Prediction:
    # NumPy never hashes floats or records.
    slice_size = 0 if x.dtype.kind in "fV" else stalls.if_larger(x.size, _MAX_HASHED)
    return _distinct(x)._replace(slice_size=slice_size)


def _unique_counts(x: ArrayType) -> Prediction:
    return _distinct(x, (x.size,))


def _unique_inverse(x: ArrayType) -> Prediction:
    return _distinct(x, x.shape)


_ORDER = (
    Attribute("axis", INTEGER, -1),
    Attribute("descending", FLAG, False),
    Attribute("stable", FLAG, True),
)

OPS = [
    Op("sort", ["x"], _sort, *_ORDER, cost=SORTING),
    Op("argsort", ["x"], _argsort, *_ORDER, cost=SORTING),
    Op("unique_values", ["x"], _unique_values, cost=2 * SORTING),
    Op("unique_counts", ["x"], _unique_counts, cost=2 * SORTING, outputs=lambda inputs: 2),
    Op("unique_inverse", ["x"], _unique_inverse, cost=2 * SORTING, outputs=lambda inputs: 2),
]
