"""Ops that give a copy of an array with some of its elements changed."""

from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops import stalls
from execsvc.ops.attributes import Attribute
from execsvc.ops.cost import extent
from execsvc.ops.indexing import predict_getitem
from execsvc.ops.keys import KEY, Key, Placeholder, split_key
from execsvc.ops.op import Bound, Op, Operand, Prediction
from execsvc.ops.promotion import as_array_type, require_cast, require_number
from execsvc.ops.shapes import Shape, broadcast

# `ufunc.at` takes about this many times as long for an element as a gather does.
_SCATTER_WORK = 10


def _require_fit(value: Shape, target: Shape) -> None:
    # As in NumPy, leading axes of length 1 are dropped.
    extra = max(len(value) - len(target), 0)
    if any(length != 1 for length in value[:extra]) or broadcast([value[extra:], target]) != target:
        raise ValueError(f"a value of shape {value} does not fit a selection of shape {target}")


def _setitem(x: Operand, value: Operand, *indices: Operand, key: Key) -> Prediction:
    x, given = as_array_type(x), as_array_type(value)
    arrays = tuple(map(as_array_type, indices))
    selection = predict_getitem(x, *arrays, key=key)
    target = selection.outputs[0]
    require_cast(given.dtype, target.dtype)
    if selection.exact:
        _require_fit(given.shape, target.shape)
    stalls.require_brief_casts(target.size, given.dtype, target.dtype)
    return Prediction(
        (x,),
        work=extent(x.shape) + (selection.work or 0),
        scalar_dtypes=(x.dtype, target.dtype, *(each.dtype for each in arrays)),
    )


def _add_at(x: Operand, value: Operand, *indices: Operand, key: Key) -> Prediction:
    dtype, addend = as_array_type(x).dtype, as_array_type(value).dtype
    require_number(dtype)
    require_number(addend)
    total = np.result_type(dtype, addend if isinstance(value, ArrayType) else value(0))
    if not np.can_cast(total, dtype, "same_kind"):
        raise TypeError(f"{addend} cannot be added to {dtype} without a cast")
    prediction = _setitem(x, value, *indices, key=key)
    return prediction._replace(work=_SCATTER_WORK * (prediction.work or 0))


class _UpdateOp(Op):
    """The inputs are `x`, `value`, and then the array parts of the key."""

    @property
    def signature(self) -> str:
        return f"{self.name}(x, key, value)"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        values = self._name_values(args, ("key", "value"), kwargs)
        if not args or not {"key", "value"} <= values.keys():
            raise self._misuse("needs an array, a key and a value")
        value = values.pop("value")
        values["key"], indices = split_key(values["key"])
        return (args[0], value, *indices), self.pack_attrs(values)

    def _count_inputs(self, attributes: dict[str, Any]) -> int:
        key: Key = attributes["key"]
        return 2 + key.count(Placeholder.INPUT)


_KEY = Attribute("key", KEY, positional=True)

OPS = [
    _UpdateOp(
        "setitem",
        ["x"],
        _setitem,
        _KEY,
        weak_scalars=True,
        doc="A copy of `x` after `x[key] = value`. Of repeated indices, the last counts.",
    ),
    _UpdateOp(
        "add_at",
        ["x"],
        _add_at,
        _KEY,
        weak_scalars=True,
        doc="A copy of `x` with `value` added at `key`. Repeated indices accumulate.",
    ),
]
