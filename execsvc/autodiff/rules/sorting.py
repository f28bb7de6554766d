"""Derivatives of the ops that sort, search, or find the distinct values."""

from typing import Any

from execsvc.autodiff.call import Array, Ops, Type
from execsvc.autodiff.derivative import Derivative, not_differentiable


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
    "sort": Derivative([_pull_sort], [_push_sort]),
    **dict.fromkeys(
        ["unique_values", "unique_counts", "unique_inverse", "unique_all"],
        Derivative([_pull_unique], [_push_unique]),
    ),
    **not_differentiable("argsort searchsorted isin"),
}
