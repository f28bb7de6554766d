"""Gathers and scatters. XLA clamps an index that is out of range, so each is checked."""

from typing import Any

import jax.numpy as jnp

from execsvc.ops.keys import Placeholder
from execsvc_server.functions.xla.lowerings.site import Lowering, Site
from execsvc_server.kernels.kernel import Array


def _checked(site: Site, index: Array, length: int) -> Array:
    if index.dtype.kind == "b":
        raise TypeError("how much a mask selects depends on the data")
    index = jnp.astype(index, jnp.int64)
    site.doubt((index < -length) | (index >= length))
    return index


def _key(site: Site, x: Array, indices: tuple[Array, ...]) -> tuple[Any, ...]:
    key, inputs = site.attributes["key"], iter(indices)
    spare_axes = x.ndim - sum(part is not None and part is not ... for part in key)
    parts, axis = [], 0
    for part in key:
        is_input = part is Placeholder.INPUT
        parts.append(_checked(site, next(inputs), x.shape[axis]) if is_input else part)
        axis += spare_axes if part is ... else part is not None
    return tuple(parts)


def _getitem(site: Site, x: Array, *indices: Array) -> Array:
    return x[_key(site, x, indices)]


def _take(site: Site, x: Array, indices: Array) -> Array:
    axis = site.attributes["axis"]
    length = x.size if axis is None else x.shape[axis]
    return jnp.take(x, _checked(site, indices, length), axis=axis)


def _take_along_axis(site: Site, x: Array, indices: Array) -> Array:
    axis = site.attributes["axis"]
    return jnp.take_along_axis(x, _checked(site, indices, x.shape[axis]), axis=axis)


def _update(site: Site, x: Array, value: Array, *indices: Array) -> Array:
    adds, value = site.op.name == "add_at", site.cast(value, x.dtype)
    while value.shape[:1] == (1,):
        value = value[0]
    is_mask = site.attributes["key"] == (Placeholder.INPUT,) and indices[0].dtype.kind == "b"
    if is_mask and value.ndim <= x.ndim - indices[0].ndim:
        mask = jnp.expand_dims(indices[0], range(indices[0].ndim, x.ndim))
        return jnp.where(mask, x + value if adds else value, x)
    key = _key(site, x, indices)
    if not x.ndim:
        # XLA's compiler may crash on a scatter into a scalar, which would kill the daemon.
        return jnp.where(x[key].size > 0, jnp.reshape(x + value if adds else value, ()), x)
    if adds:
        return x.at[key].max(value) if x.dtype.kind == "b" else x.at[key].add(value)
    if any(index.size > 1 for index in indices):
        # Of repeated indices the last must count, and XLA promises no order.
        site.doubt(jnp.zeros(x.shape, jnp.int32).at[key].add(1) > 1)
    return x.at[key].set(value)


LOWERINGS: dict[str, Lowering] = {
    "getitem": _getitem,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "setitem": _update,
    "add_at": _update,
}
