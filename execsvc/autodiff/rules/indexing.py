"""Derivatives of the ops that select elements."""

from typing import Any

from execsvc.autodiff.axes import key_along, ungather
from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable
from execsvc.ops.keys import Key, Placeholder


def _getitem(xp: Ops, g: Array, x_type: Type, key: Key, full_key: Any) -> Array:
    may_repeat = Placeholder.INPUT in key
    return (xp.add_at if may_repeat else xp.setitem)(xp.zeros_as(x_type), full_key, g)


def _take(xp: Ops, g: Array, indices: Array, x_type: Type, axis: int | None) -> Array:
    if axis is None and x_type.ndim != 1:
        return xp.reshape_as(xp.add_at(xp.reshape(xp.zeros_as(x_type), -1), indices, g), x_type)
    if axis and axis != -x_type.ndim:
        return xp.add_at(xp.zeros_as(x_type), key_along(axis, indices), g)
    rows = xp.astype(xp.reshape(indices, -1), "int64")
    if x_type.exact:
        rows = xp.where(rows < 0, rows + x_type.shape[0], rows)
    return xp.slices(rows, _as_rows(xp, g, indices, rows, x_type), x_type)


def _as_rows(xp: Ops, g: Array, indices: Array, rows: Array, like: Type) -> Array:
    if xp.type_of(indices).ndim == 1:
        return g
    if like.exact and xp.type_of(rows).exact:
        return xp.reshape(g, (*rows.shape, *like.shape[1:]))
    return xp.reshape_like(g, xp.take(xp.zeros_as(like), rows, axis=0))


def _take_along_axis(xp: Ops, g: Array, indices: Array, x_type: Type, axis: int) -> Array:
    return ungather(xp, g, x_type, lambda x: xp.take_along_axis(x, indices, axis=axis))


RULES: dict[str, Derivative] = {
    "getitem": Linear(_getitem),
    "take": Linear(_take),
    "take_along_axis": Linear(_take_along_axis),
    **not_differentiable("nonzero"),
}
