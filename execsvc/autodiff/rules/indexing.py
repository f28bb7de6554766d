"""Derivatives of the ops that select, replace and sort elements."""

from typing import Any

from execsvc.autodiff.axes import key_along, positions, ungather
from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, Linear, not_differentiable
from execsvc.ops.keys import Key, Placeholder


def _getitem(xp: Ops, g: Array, x_type: Type, key: Key, full_key: Any) -> Array:
    may_repeat = Placeholder.INPUT in key
    return (xp.add_at if may_repeat else xp.setitem)(xp.zeros_as(x_type), full_key, g)


def _stored(xp: Ops, g: Array, key: Key, full_key: Any) -> Array:
    """Of the values stored at one index, only the last reaches the result."""
    picked = g[full_key]
    if Placeholder.INPUT not in key:
        return picked
    numbers = positions(xp, xp.type_of(picked))
    survivors = xp.setitem(xp.zeros_like(g, dtype="int64"), full_key, numbers)[full_key]
    return xp.where(survivors == numbers, picked, 0)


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


def _push_sort(xp: Ops, t: Array, x: Array, axis: int, descending: bool) -> Array:
    return xp.take_along_axis(t, xp.argsort(x, axis=axis, descending=descending), axis=axis)


def _pull_sort(xp: Ops, g: Array, x: Array, axis: int, descending: bool) -> Array:
    ranks = xp.argsort(xp.argsort(x, axis=axis, descending=descending), axis=axis)
    return xp.take_along_axis(g, ranks, axis=axis)


def _first_places(xp: Ops, x: Array, out: Any) -> Array:
    """A distinct value follows its first occurrence. Only `unique_values` may be unsorted."""
    places = xp.unique_all(x)[1]
    return places if isinstance(out, tuple) else places[xp.argsort(xp.argsort(out))]


def _push_unique(xp: Ops, t: Array, x: Array, out: Any) -> Any:
    values = xp.take(t, _first_places(xp, x, out))
    return (values, *(None for _ in out[1:])) if isinstance(out, tuple) else values


def _pull_unique(xp: Ops, g: Any, x: Array, out: Any, x_type: Type) -> Array:
    values = g[0] if isinstance(g, tuple) else g
    zeros = xp.reshape(xp.zeros_as(x_type), -1)
    return xp.reshape_as(xp.setitem(zeros, _first_places(xp, x, out), values), x_type)


RULES: dict[str, Derivative] = {
    "getitem": Linear(_getitem),
    "setitem": Linear(lambda xp, g, full_key: xp.setitem(g, full_key, 0), _stored),
    "add_at": Linear(lambda xp, g: g, lambda xp, g, full_key: g[full_key]),
    "take": Linear(_take),
    "take_along_axis": Linear(_take_along_axis),
    "sort": Derivative([_pull_sort], [_push_sort]),
    **dict.fromkeys(
        ["unique_values", "unique_counts", "unique_inverse", "unique_all"],
        Derivative([_pull_unique], [_push_unique]),
    ),
    **not_differentiable("nonzero argsort searchsorted isin"),
}
