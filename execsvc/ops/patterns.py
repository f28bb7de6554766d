"""Ops that make grids, triangles, repeats and differences."""

import math
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.attributes import (
    AXES,
    COUNT,
    INTEGER,
    INTEGERS,
    SHAPE,
    Attribute,
    is_integer,
    one_of,
    optional,
)
from execsvc.ops.cost import MODERATE, extent
from execsvc.ops.op import Bound, Op, OptionalInputsOp, Prediction, VariadicOp
from execsvc.ops.promotion import require_number, require_number_or_time
from execsvc.ops.shapes import Axes, Shape, replace_axis, resolve_axis


def _refuse_records(x: ArrayType) -> None:
    if x.dtype.names is not None:
        raise TypeError("it does not take records; use `take`, or work on one field")


def _triangle(x: ArrayType, *, k: int) -> Prediction:
    require_number(x.dtype)
    if len(x.shape) < 2:
        raise ValueError("it needs at least two dimensions")
    return Prediction((ArrayType(x.dtype.newbyteorder("="), x.shape),))


def _meshgrid(*arrays: ArrayType, indexing: str) -> Prediction:
    if any(len(array.shape) != 1 for array in arrays):
        raise ValueError("each input must have one dimension")
    lengths = [array.size for array in arrays]
    if indexing == "xy":
        lengths[:2] = reversed(lengths[:2])
    return Prediction(tuple(ArrayType(array.dtype, tuple(lengths)) for array in arrays), work=0)


def _tile(x: ArrayType, *, repetitions: Shape) -> Prediction:
    _refuse_records(x)
    ndim = max(len(x.shape), len(repetitions))
    padded = [(1,) * (ndim - len(each)) + each for each in (x.shape, repetitions)]
    return Prediction((ArrayType(x.dtype, tuple(map(math.prod, zip(*padded, strict=True)))),))


def _roll(x: ArrayType, *, shift: tuple[int, ...], axis: Axes) -> Prediction:
    _refuse_records(x)
    axes = axis if isinstance(axis, tuple) else (axis,)
    if len(shift) not in (1, len(axes)):
        raise ValueError("shift must be one int, or one for each axis")
    for each in axes:
        if each is not None:
            resolve_axis(each, len(x.shape))
    return Prediction((x,), work=extent(x.shape) * max(len(axes), 1), rearranges=True)


def _repeat(
    x: ArrayType, *repeats: ArrayType, axis: int | None, count: int | None, total: int | None
) -> Prediction:
    _refuse_records(x)
    source = (x.size,) if axis is None else x.shape
    axis = resolve_axis(axis or 0, len(source))
    if count is not None:
        length = count * source[axis]
    elif total is None:
        raise ValueError("an array of repeats needs `total`, its sum")
    else:
        _check_repeats(repeats[0], source[axis])
        length = total * source[axis] if repeats[0].size == 1 else total
    return Prediction((ArrayType(x.dtype, replace_axis(source, axis, (length,))),))


def _check_repeats(repeats: ArrayType, length: int) -> None:
    if repeats.dtype.kind not in "iu":
        raise TypeError(f"the repeats must be integers, not {repeats.dtype}")
    if repeats.shape not in ((), (1,), (length,)):
        raise ValueError(f"repeats of shape {repeats.shape} do not fit an axis of {length}")


class _RepeatOp(Op):
    """An int travels as the attribute `count`, and an array as an input with its `total`."""

    @property
    def signature(self) -> str:
        return "repeat(x, repeats, *, axis=None, total=None)"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        values = self._name_values(args, ("repeats",), kwargs)
        if not args or "repeats" not in values or "count" in values:
            raise self._misuse("needs an array and its repeats")
        repeats = values.pop("repeats")
        if is_integer(repeats):
            return args[:1], self.pack_attrs(values | {"count": repeats})
        if values.get("total") is None:
            # This fetches a handle. Nothing else bounds the result before memory is taken.
            given = np.asarray(repeats)
            values["total"] = sum(given.ravel().tolist()) if given.dtype.kind in "iu" else 0
        return (args[0], repeats), self.pack_attrs(values)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        return 2 if attributes["count"] is None else 1


def _diff(
    x: ArrayType, *ends: ArrayType, axis: int, n: int, has_prepend: bool, has_append: bool
) -> Prediction:
    axis = resolve_axis(axis, len(x.shape))
    length = x.shape[axis]
    for array in (x, *ends):
        require_number_or_time(array.dtype)
    for _, shape in ends:
        fits = len(shape) == len(x.shape) and replace_axis(shape, axis, (length,)) == x.shape
        if shape and not fits:
            raise ValueError(f"shape {shape} differs from {x.shape} on an axis other than {axis}")
    if n == 0:
        return Prediction((x,), work=0)
    length += sum(shape[axis] if shape else 1 for _, shape in ends)
    dtype = np.diff(np.concat([np.empty(0, array.dtype) for array in (x, *ends)])).dtype
    result = ArrayType(dtype, replace_axis(x.shape, axis, (max(length - n, 0),)))
    passes = 1 + min(n, length)
    # A pass over a short array is all overhead, which is worth about this many elements.
    elements = extent(replace_axis(x.shape, axis, (length,))) + 500
    return Prediction((result,), work=passes * elements)


_DIAGONAL = Attribute("k", INTEGER, 0)

OPS = [
    Op("tril", ["x"], _triangle, _DIAGONAL, cost=MODERATE, doc="Zeros above diagonal `k`."),
    Op("triu", ["x"], _triangle, _DIAGONAL, cost=MODERATE, doc="Zeros below diagonal `k`."),
    VariadicOp(
        "meshgrid",
        ["*arrays"],
        _meshgrid,
        Attribute("indexing", one_of("xy", "ij"), "xy"),
        outputs=lambda inputs: inputs,
    ),
    Op("tile", ["x"], _tile, Attribute("repetitions", SHAPE, positional=True), cost=MODERATE),
    Op(
        "roll",
        ["x"],
        _roll,
        Attribute("shift", INTEGERS, positional=True),
        Attribute("axis", optional(AXES), None),
        cost=MODERATE,
    ),
    _RepeatOp(
        "repeat",
        ["x"],
        _repeat,
        Attribute("axis", optional(INTEGER), None),
        Attribute("count", optional(COUNT), None),
        Attribute("total", optional(COUNT), None),
        cost=4 * MODERATE,
        doc="Each element, repeated. A handle of repeats is fetched, unless `total` is its sum.",
    ),
    OptionalInputsOp(
        "diff",
        ["x"],
        _diff,
        Attribute("axis", INTEGER, -1),
        Attribute("n", COUNT, 1),
        optional=("prepend", "append"),
    ),
]
