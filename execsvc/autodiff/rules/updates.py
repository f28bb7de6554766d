"""Derivatives of the ops that change some elements of a copy."""

from typing import Any

from execsvc.autodiff.axes import positions
from execsvc.autodiff.call import Array, Ops
from execsvc.autodiff.derivative import Derivative, Linear
from execsvc.ops.keys import Key, Placeholder


def _stored(xp: Ops, g: Array, key: Key, full_key: Any) -> Array:
    """Of the values stored at one index, only the last reaches the result."""
    picked = g[full_key]
    if Placeholder.INPUT not in key:
        return picked
    numbers = positions(xp, xp.type_of(picked))
    survivors = xp.setitem(xp.zeros_like(g, dtype="int64"), full_key, numbers)[full_key]
    return xp.where(survivors == numbers, picked, 0)


RULES: dict[str, Derivative] = {
    "setitem": Linear(lambda xp, g, full_key: xp.setitem(g, full_key, 0), _stored),
    "add_at": Linear(lambda xp, g: g, lambda xp, g, full_key: g[full_key]),
}
