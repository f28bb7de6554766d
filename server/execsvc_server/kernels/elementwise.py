"""Kernels that broadcast their inputs and work element by element."""

from typing import Any

import numpy as np

from execsvc.ops.elementwise import OPS
from execsvc.ops.promotion import narrows_to
from execsvc_server.kernels.kernel import Array, Kernel, Namespace, release_base

_BITS: dict[Any, type] = {np.dtype(np.float32): np.uint32, np.dtype(np.float64): np.uint64}
_WORTH_MASKING = 2048


# These two have fixed arguments because they are the hottest path, and *inputs is slower.
def _unary(name: str) -> Kernel:
    return lambda xp, x: getattr(xp, name)(x)


def _binary(name: str) -> Kernel:
    return lambda xp, x1, x2: getattr(xp, name)(x1, x2)


def _where(xp: Namespace, condition: Array, x1: Array, x2: Array) -> Array:
    if xp is np and condition.size >= _WORTH_MASKING and condition.dtype.kind == "b":
        if _can_mask(x1, condition, x2):
            return _masked(x1, condition)
        if _can_mask(x2, condition, x1):
            return _masked(x2, ~condition)
    return xp.where(condition, x1, x2)


def _can_mask(x: Array, mask: Array, other: Array) -> bool:
    if other.ndim or other.dtype != x.dtype or x.dtype not in _BITS or x.shape != mask.shape:
        return False
    return bool(x.flags.c_contiguous and mask.flags.c_contiguous) and not any(other.tobytes())


def _masked(x: Array, mask: Array) -> Array:
    """`np.where` branches on each element, and a gradient's mask is too random to predict."""
    result, bits = np.empty_like(x), _BITS[x.dtype]
    np.multiply(x.view(bits), mask, out=result.view(bits))
    return result


def _expm1(xp: Namespace, x: Array) -> Array:
    result = xp.expm1(x)
    if result.dtype.kind != "c":
        return result
    # NumPy multiplies infinity by zero here, where `exp` gives what the standard asks for.
    return xp.where(xp.isfinite(x), result, xp.exp(x) - 1)


def _real(xp: Namespace, x: Array) -> Array:
    return release_base(xp.real(x), x)


def _imag(xp: Namespace, x: Array) -> Array:
    return release_base(xp.imag(x), x)


def _bound_for(xp: Namespace, x: Array, bound: Array) -> Array:
    if not narrows_to(getattr(bound, "dtype", None), x.dtype):
        return bound
    if x.dtype.kind in "iu":  # A plain cast would wrap.
        own, other = xp.iinfo(x.dtype), xp.iinfo(bound.dtype)
        bound = xp.asarray(xp.clip(bound, max(own.min, other.min), min(own.max, other.max)))
    return xp.astype(bound, x.dtype)


def _clip(xp: Namespace, x: Array, *bounds: Array, has_min: bool, has_max: bool) -> Array:
    bounds = tuple(_bound_for(xp, x, bound) for bound in bounds)
    return xp.clip(x, bounds[0] if has_min else None, bounds[-1] if has_max else None)


_UFUNCS = {op.name: (_unary if len(op.inputs) == 1 else _binary)(op.name) for op in OPS if op.ufunc}

KERNELS: dict[str, Kernel] = {
    **_UFUNCS,
    "round": _unary("round"),
    "where": _where,
    "stop_gradient": lambda xp, x: x,
    "expm1": _expm1,
    "real": _real,
    "imag": _imag,
    "clip": _clip,
}
