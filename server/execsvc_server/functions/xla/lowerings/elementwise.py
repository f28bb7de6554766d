"""Elementwise ops, in the dtypes of the loops that NumPy would choose."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from execsvc.ops.elementwise import OPS
from execsvc_server.functions.xla.lowerings.site import Lowering, Site, wide, widened
from execsvc_server.kernels.kernel import Array

_SAFE_FOR_COMPLEX = {"add", "subtract", "negative", "positive", "conj", "isfinite", "isnan"}
# jax reads only six bits of an integer exponent.
_MAX_INTEGER_EXPONENT = 63


def loop_dtypes(ufunc: str, inputs: Sequence[Any]) -> list[Any]:
    given = [np.dtype(bool) if type(x) is bool else getattr(x, "dtype", type(x)) for x in inputs]
    return list(getattr(np, ufunc).resolve_dtypes((*given, None))[:-1])


def is_small_power(exponent: Any) -> bool:
    """Whether multiplying does it, which is many times faster."""
    return type(exponent) in (int, float) and exponent in (2, 3)


def _in_loop_dtypes(site: Site, inputs: tuple[Any, ...]) -> list[Array]:
    dtypes = loop_dtypes(site.op.name, inputs)
    return [site.cast(x, dtype) for x, dtype in zip(inputs, dtypes, strict=True)]


def _ufunc(site: Site, *inputs: Any) -> Array:
    name, arrays = site.op.name, _in_loop_dtypes(site, inputs)
    if name != "nextafter":
        arrays = list(map(widened, arrays))
    if {x.dtype.kind for x in arrays} == {"i", "u"}:
        return _compare_signed_with_unsigned(site, *arrays)
    result = _SPECIAL[name](site, *arrays) if name in _SPECIAL else site.kernel(*arrays)
    if arrays[0].dtype.kind == "c" and name not in _SAFE_FOR_COMPLEX:
        site.doubt_unless_finite(*arrays, result)
    return result


def _compare_signed_with_unsigned(site: Site, x1: Array, x2: Array) -> Array:
    """jax would round both to float64."""
    signs = [jnp.where(x < 0, -1, 0) for x in (x1, x2)]
    unsigned = [jnp.astype(x, jnp.uint64) for x in (x1, x2)]
    return jnp.where(signs[0] == signs[1], site.kernel(*unsigned), site.kernel(*signs))


def _divide_whole(site: Site, x1: Array, x2: Array) -> Array:
    result = site.kernel(x1, x2)
    if x1.dtype.kind in "iu":
        return jnp.where(x2 == 0, 0, result)
    if site.op.name == "remainder":
        return jnp.where(result == 0, jnp.copysign(0, x2), result)
    return jnp.where(x2 == 0, x1 / x2, jnp.where(result == 0, jnp.copysign(0, x1 / x2), result))


def _pow(site: Site, x1: Array, x2: Array) -> Array:
    exponent = site.given[1]
    if is_small_power(exponent) and x1.dtype.kind != "c":
        return lax.integer_pow(x1, int(exponent))
    if x1.dtype.kind in "iu":
        site.doubt((x2 < 0) | (x2 > _MAX_INTEGER_EXPONENT))
    elif x2.size == 1 or x1.dtype.kind == "c":
        # For a lone 0.5 NumPy may take the root, which differs at minus infinity.
        site.doubt((x1 == 0) if x1.dtype.kind == "c" else (x2 == 0.5) & (x1 == -jnp.inf))
    return site.kernel(x1, x2)


def _reciprocal(site: Site, x: Array) -> Array:
    if x.dtype.kind in "iu":
        site.doubt(x == 0)
        return jnp.where(jnp.abs(x) == 1, x, 0)
    return site.kernel(x)


def _sign(site: Site, x: Array) -> Array:
    return jnp.where(x == 0, 0, site.kernel(x))  # jax keeps the sign of a zero.


def _nextafter(site: Site, x1: Array, x2: Array) -> Array:
    # XLA takes a denormal for zero.
    site.doubt(jnp.abs(widened(x1)) <= np.finfo(wide(x1.dtype)).tiny)
    return site.kernel(x1, x2)


def _cast(site: Site, x: Array) -> Array:
    return site.cast(x, site.dtype)


def _part(site: Site, x: Array) -> Array:
    return jnp.real(x) if site.op.name == "real" else jnp.imag(x)


def _round(site: Site, x: Array) -> Array:
    return jnp.round(widened(site.cast(x, site.dtype)))


def _where(site: Site, condition: Array, x1: Array, x2: Array) -> Array:
    chosen = site.cast(condition, np.dtype(bool))
    return jnp.where(chosen, site.cast(x1, site.dtype), site.cast(x2, site.dtype))


def _clip(site: Site, *inputs: Any) -> Array:
    x, *bounds = (widened(site.cast(each, site.dtype)) for each in inputs)
    for given, bound in zip(inputs[1:], bounds, strict=True):
        if site.dtype.kind in "biu" and getattr(given, "dtype", site.dtype) != site.dtype:
            site.doubt(jnp.astype(given, float) != jnp.astype(bound, float))
    if site.dtype.kind == "c":
        site.doubt_unless_finite(x, *bounds)
    if site.attributes["has_min"]:
        x = jnp.maximum(x, bounds[0])
    return jnp.minimum(x, bounds[-1]) if site.attributes["has_max"] else x


_SPECIAL: dict[str, Lowering] = {
    "floor_divide": _divide_whole,
    "remainder": _divide_whole,
    "pow": _pow,
    "reciprocal": _reciprocal,
    "sign": _sign,
    "nextafter": _nextafter,
}

LOWERINGS: dict[str, Lowering] = {
    **{op.name: _ufunc for op in OPS if op.ufunc is not None},
    "expm1": _ufunc,
    "astype": _cast,
    "stop_gradient": _cast,
    "real": _part,
    "imag": _part,
    "round": _round,
    "where": _where,
    "clip": _clip,
}
