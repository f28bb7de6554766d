"""Reductions and running totals. The plan's shape restores any axes that are to be kept."""

import math
from typing import Any

import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.ops.shapes import Shape, resolve_axes
from execsvc_server.devices.torch_backend.site import (
    Lowering,
    Site,
    each,
    from_ordered,
    ordered,
)


def _with_axes(site: Site, x: Tensor) -> tuple[Tensor, Shape]:
    """torch takes no axes to mean all, so such a reduction gets an axis of its own."""
    axes = resolve_axes(site.attributes["axis"], x.ndim)
    return (x, axes) if axes else (x[None], (0,))


def _total(site: Site, x: Tensor) -> Any:
    x, axes = _with_axes(site, site.operand(x))
    return getattr(xp, site.name)(x, axis=axes)


def _truth(site: Site, x: Tensor) -> Any:
    return getattr(torch, site.name)(*_with_axes(site, x.to(torch.bool)))


def _extreme(site: Site, x: Tensor) -> Tensor:
    reduce = torch.amax if site.name == "max" else torch.amin
    return from_ordered(reduce(*_with_axes(site, ordered(x))), site.dtype)


def _place_of_extreme(site: Site, x: Tensor) -> Any:
    return getattr(torch, site.name)(ordered(x), site.attributes["axis"])


def _inexact(site: Site, x: Tensor) -> tuple[Tensor, Shape]:
    return _with_axes(site, x if x.is_complex() else site.operand(x))


def _spread(site: Site, x: Tensor) -> Any:
    x, axes = _inexact(site, x)
    correction = site.attributes["correction"]
    if not x.numel():
        return site.full(site.shape, math.nan if correction >= 0 else 0)
    if math.prod(x.shape[axis] for axis in axes) <= correction:  # torch would warn.
        return x.var(axes, correction=0) / 0
    return getattr(torch, site.name)(x, axes, correction=correction)


def _vector_norm(site: Site, x: Tensor) -> Any:
    x, axes = _inexact(site, x)
    order = site.attributes["ord"]
    if not x.numel():
        return site.full(site.shape, math.inf if order < 0 else 0)
    return torch.linalg.vector_norm(x, order, axes)


def _running(site: Site, x: Tensor) -> Tensor:
    x, axis = site.operand(x if x.ndim else x[None]), site.attributes["axis"] or 0
    multiplies = site.name == "cumulative_prod"
    totals = x.cumprod(axis) if multiplies else x.cumsum(axis)
    if not site.attributes["include_initial"]:
        return totals
    result = totals.new_full(site.shape, int(multiplies))
    result.narrow(axis, 1, x.shape[axis]).copy_(totals)
    return result


LOWERINGS: dict[str, Lowering] = {
    **each("sum prod", _total),
    **each("any all count_nonzero", _truth),
    **each("max min", _extreme),
    **each("argmax argmin", _place_of_extreme),
    **each("var std", _spread),
    **each("cumulative_sum cumulative_prod", _running),
    "mean": lambda site, x: torch.mean(*_inexact(site, x)),
    "vector_norm": _vector_norm,
}
