"""Ops that make, move or sort elements."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from execsvc_server.functions.xla.lowerings.site import (
    Lowering,
    Site,
    as_given,
    each,
    in_result_dtype,
)
from execsvc_server.kernels.kernel import Array

# Each is a pass of its own for the compiler.
_MAX_DIFFERENCES = 8


def _filled(value: int, site: Site) -> Array:
    fill = np.full((), site.attributes.get("fill_value", value), site.dtype)
    return jnp.full(site.shape, fill)


def _sort(site: Site, x: Array) -> Any:
    if x.dtype.kind in "cV":
        site.doubt(jnp.isnan(x))  # Only for its own real floats does NumPy simply put them last.
    return site.kernel(x)


def _repeat(site: Site, x: Array, *repeats: Array) -> Array:
    if site.attributes["count"] is not None:
        return site.kernel(x)
    counts, total = jnp.astype(repeats[0], jnp.int64).ravel(), site.attributes["total"]
    site.doubt(jnp.any((counts < 0) | (counts > total)) | (jnp.sum(counts) != total))
    if counts.size == 1:
        return site.kernel(x, count=total)
    return jnp.repeat(x, counts, axis=site.attributes["axis"], total_repeat_length=total)


def _diff(site: Site, x: Array, *ends: Array) -> Array:
    if site.attributes["n"] > _MAX_DIFFERENCES:
        raise ValueError(f"n is more than {_MAX_DIFFERENCES}")
    return in_result_dtype(site, x, *ends) if site.attributes["n"] else x


def _comparable(site: Site, x1: Array, x2: Array) -> list[Array]:
    dtype = np.result_type(x1.dtype, x2.dtype)
    if dtype.kind == "f" and {x1.dtype.kind, x2.dtype.kind} == {"i", "u"}:
        raise TypeError("no dtype holds both of its inputs")
    arrays = [site.cast(x, dtype) for x in (x1, x2)]
    if dtype.kind in "cV":
        site.doubt_unless_finite(*arrays)
    return arrays


def _searchsorted(site: Site, x1: Array, x2: Array, *sorter: Array) -> Array:
    x1, x2 = _comparable(site, x1, x2)
    if sorter:
        site.doubt((sorter[0] < 0) | (jnp.astype(sorter[0], jnp.int64) >= x1.size))
        x1 = x1[jnp.astype(sorter[0], jnp.int64)]
    site.doubt(~(x1[:-1] <= x1[1:]))  # Out of order, the answer depends on how one searches.
    return jnp.searchsorted(x1, x2, side=site.attributes["side"])


def _isin(site: Site, x1: Array, x2: Array) -> Array:
    x1, x2 = _comparable(site, x1, x2)
    found = jnp.zeros(x1.shape, bool)
    if x2.size:
        members = jnp.sort(x2.ravel())
        found = members[jnp.minimum(jnp.searchsorted(members, x1), members.size - 1)] == x1
    return ~found if site.attributes["invert"] else found


LOWERINGS: dict[str, Lowering] = {
    **each("zeros zeros_like empty empty_like", lambda site, *_: _filled(0, site)),
    **each("ones ones_like full full_like", lambda site, *_: _filled(1, site)),
    **each("eye reshape flip permute_dims matrix_transpose moveaxis", as_given),
    **each("expand_dims squeeze diagonal fftshift ifftshift", as_given),
    **each("tril triu tile roll", as_given),
    **each("concat stack", in_result_dtype),
    **each("sort argsort", _sort),
    "repeat": _repeat,
    "diff": _diff,
    "searchsorted": _searchsorted,
    "isin": _isin,
    "meshgrid": lambda site, *arrays: jnp.meshgrid(*arrays, **site.attributes),
    "broadcast_to": lambda site, x: jnp.broadcast_to(x, site.shape),
    "broadcast_arrays": lambda site, *arrays: jnp.broadcast_arrays(*arrays),
    "unstack": lambda site, x: jnp.unstack(x, axis=site.attributes["axis"]),
}
