"""Elementwise ops, in the dtypes of the loops that NumPy would choose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.ops.elementwise import OPS
from execsvc.ops.promotion import DType, narrows_to
from execsvc_server.devices.torch_backend.lowerings.complexes import COMPLEX_LOWERINGS
from execsvc_server.devices.torch_backend.lowerings.unsigned import UINT64_LOWERINGS
from execsvc_server.devices.torch_backend.site import (
    Lowering,
    Site,
    dtype_of,
    each,
    from_ordered,
    ordered,
    signed,
    widened,
)

_RANKINGS = ("less", "less_equal", "greater", "greater_equal")
_KEEPING_INTEGERS = ("ceil", "floor", "trunc", "positive", "conj")


def _loop_dtypes(site: Site, inputs: Sequence[Any]) -> list[DType]:
    given = [
        dtype_of(x) if isinstance(x, Tensor) else np.dtype(bool) if type(x) is bool else type(x)
        for x in inputs
    ]
    return list(getattr(np, site.name).resolve_dtypes((*given, None))[:-1])


def _in_loop_dtypes(site: Site, inputs: Sequence[Any]) -> list[Tensor]:
    return list(map(site.cast, inputs, _loop_dtypes(site, inputs)))


def _ufunc(site: Site, *inputs: Any) -> Any:
    tensors = _in_loop_dtypes(site, inputs)
    if site.dtype == np.uint64 and site.name in UINT64_LOWERINGS:
        return UINT64_LOWERINGS[site.name](site, *map(signed, tensors))
    if site.dtype.kind in "biu" and site.name in _KEEPING_INTEGERS:
        return tensors[0]
    special = COMPLEX_LOWERINGS if tensors[0].is_complex() else _SPECIAL
    return special.get(site.name, _same_name)(site, *map(widened, tensors))


def _same_name(site: Site, *tensors: Tensor) -> Any:
    return getattr(xp, site.name)(*tensors)


def _compare(site: Site, *inputs: Any) -> Any:
    try:
        x1, x2 = _in_loop_dtypes(site, inputs)
    except OverflowError:
        if any(isinstance(x, Tensor) and dtype_of(x).kind not in "iu" for x in inputs):
            raise
        # A Python int that the dtype cannot hold compares with every element as it does with 0.
        numbers = [0.0 if isinstance(x, Tensor) else float(x) for x in inputs]
        return _same_name(site, *map(site.constant, numbers)).expand(site.shape)
    if x1.dtype != x2.dtype:
        return _compare_signed_with_unsigned(site, x1, x2)
    return _same_name(site, *map(ordered if site.name in _RANKINGS else widened, (x1, x2)))


def _compare_signed_with_unsigned(site: Site, *tensors: Tensor) -> Tensor:
    signs = [(x.to(torch.float32) >= 0).to(torch.int8) for x in tensors]
    keys = [ordered(x.to(torch.uint64)) for x in tensors]
    return torch.where(signs[0] == signs[1], _same_name(site, *keys), _same_name(site, *signs))


def _extreme(site: Site, *inputs: Any) -> Tensor:
    return from_ordered(_same_name(site, *map(ordered, _in_loop_dtypes(site, inputs))), site.dtype)


def _divide_whole(site: Site, x1: Tensor, x2: Tensor) -> Any:
    if x1.is_floating_point():
        if site.name == "floor_divide":
            return torch.floor_divide(x1, x2)
        return torch.copysign(torch.remainder(x1, x2), x2)
    # The processor traps on a divisor of 0, and on the least integer divided by -1.
    traps = (x2 == 0) | (x2 == -1) if x2.dtype.is_signed else x2 == 0
    result = _same_name(site, x1, torch.where(traps, 1, x2))
    return result if site.name == "remainder" else torch.where(traps, x1 * x2, result)


def _pow(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    if site.dtype.kind == "i" and (x2 < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    if x1.is_floating_point() and not x2.ndim and (exponent := x2.item()) in (0.5, 2, 3):
        return torch.pow(x1, exponent)  # Many times faster.
    return torch.pow(x1, x2)


def _reciprocal(site: Site, x: Tensor) -> Tensor:
    if site.dtype.kind not in "iu":
        return torch.reciprocal(x)
    with np.errstate(all="ignore"):  # NumPy's answer for 0 depends on the processor.
        of_zero = site.operand(np.reciprocal(site.dtype.type(0)))
    is_own_inverse = (x.abs() if site.dtype.kind == "i" else x) == 1
    return torch.where(x == 0, of_zero, torch.where(is_own_inverse, x, 0))


def _sign(site: Site, x: Tensor) -> Tensor:
    if site.dtype.kind == "u":
        return x != 0
    return torch.where(x.isnan(), x, torch.sign(x))


def _round(site: Site, x: Tensor) -> Any:
    if x.is_complex():
        return COMPLEX_LOWERINGS["round"](site, x)
    return x if site.dtype.kind in "iu" else site.operand(x).round()


def _where(site: Site, condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    return torch.where(condition.to(torch.bool), signed(site.cast(x1)), signed(site.cast(x2)))


def _bound(site: Site, x: Tensor, bound: Any, is_upper: bool) -> Tensor:
    """A plain cast would wrap an integer bound that `x` cannot reach."""
    if dtype_of(x).kind not in "iu":
        return site.cast(bound)
    own = np.iinfo(dtype_of(x))
    if type(bound) is int:
        bound = min(bound, own.max) if is_upper else max(bound, own.min)
    elif isinstance(bound, Tensor) and narrows_to(dtype := dtype_of(bound), dtype_of(x)):
        limits = max(own.min, np.iinfo(dtype).min), min(own.max, np.iinfo(dtype).max)
        low, high = (ordered(site.constant(limit, dtype)) for limit in limits)
        bound = from_ordered(ordered(bound).clamp(low, high), dtype)
    return site.cast(bound)


def _clip(site: Site, x: Tensor, *bounds: Any) -> Tensor:
    keys = ordered(site.cast(x))
    if site.attributes["has_min"]:
        keys = torch.maximum(keys, ordered(_bound(site, x, bounds[0], is_upper=False)))
    if site.attributes["has_max"]:
        keys = torch.minimum(keys, ordered(_bound(site, x, bounds[-1], is_upper=True)))
    return from_ordered(keys, site.dtype)


_SPECIAL: dict[str, Lowering] = {
    **each("floor_divide remainder", _divide_whole),
    "abs": lambda site, x: x if site.dtype.kind in "bu" else x.abs(),
    "pow": _pow,
    "reciprocal": _reciprocal,
    "sign": _sign,
}

LOWERINGS: dict[str, Lowering] = {
    **each(" ".join(op.name for op in OPS if op.ufunc is not None), _ufunc),
    **each("equal not_equal less less_equal greater greater_equal", _compare),
    **each("maximum minimum", _extreme),
    **each("astype stop_gradient", lambda site, x: x),
    "expm1": _ufunc,
    "nextafter": lambda site, *inputs: torch.nextafter(*_in_loop_dtypes(site, inputs)),
    "real": lambda site, x: x.real,
    "imag": lambda site, x: x.imag if x.is_complex() else site.full(site.shape, 0),
    "round": _round,
    "where": _where,
    "clip": _clip,
}
