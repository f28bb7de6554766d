"""Padding and resizing. Which pixel goes where is worked out on the host, as for NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from execsvc.ops.images import padded_sides
from execsvc.ops.precision import accumulator_dtype
from execsvc.ops.shapes import Shape, replace_axis
from execsvc_server.devices.torch_backend.site import Lowering, Site, signed
from execsvc_server.kernels.resampling import Filter, make_filter

_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _framed(site: Site, x: Tensor, pad: Shape, value: complex) -> Tensor:
    result = inside = signed(site.full(site.shape, value))
    for axis, (before, after) in padded_sides(pad, x.ndim).items():
        kept = x.shape[axis] + min(before, 0) + min(after, 0)
        if kept <= 0:
            return result
        x, inside = x.narrow(axis, max(-before, 0), kept), inside.narrow(axis, max(before, 0), kept)
    inside.copy_(signed(x))
    return result


def _sources(site: Site, length: int, sides: tuple[int, int]) -> Tensor:
    return site.constant(np.pad(np.arange(length), sides, _MODES[site.attributes["mode"]]))


def _pad(site: Site, x: Tensor) -> Tensor:
    if site.attributes["mode"] == "constant":
        return _framed(site, x, site.attributes["pad"], site.attributes["value"])
    for axis, sides in padded_sides(site.attributes["pad"], x.ndim).items():
        x = signed(x).index_select(axis, _sources(site, x.shape[axis], sides))
    return x


def _pad_adjoint(site: Site, y: Tensor) -> Tensor:
    if site.attributes["mode"] == "constant":
        return _framed(site, y, tuple(-side for side in site.attributes["pad"]), 0)
    y = site.operand(y)
    for axis, sides in padded_sides(site.attributes["pad"], y.ndim).items():
        length = site.shape[axis]
        sums = y.new_zeros(replace_axis(tuple(y.shape), axis % y.ndim, (length,)))
        y = sums.index_add_(axis, _sources(site, length, sides), y)
    return y


def _filters(site: Site, shape: Sequence[int]) -> dict[int, Filter]:
    method = site.attributes_but("axes", "size", "shape")
    lengths = zip(site.attributes["axes"], site.attributes["size"], strict=True)
    return {
        axis: make_filter(shape[axis], new, _blend_dtype(site), **method) for axis, new in lengths
    }


def _blend_dtype(site: Site) -> np.dtype[Any]:
    is_whole = site.dtype.kind in "biu"
    return np.promote_types(site.dtype, np.float32) if is_whole else accumulator_dtype(site.dtype)


def _resample(site: Site, x: Tensor, filters: dict[int, Filter]) -> Tensor:
    if any(each.weights is not None for each in filters.values()):
        x = site.cast(x, _blend_dtype(site))
    # What shrinks most goes first, so that the step between is no larger than both ends.
    for axis in sorted(filters, key=lambda axis: filters[axis].length / x.shape[axis]):
        x = _filter_axis(site, signed(x), axis % x.ndim, filters[axis])
    return x.round() if site.dtype.kind in "iu" and x.is_floating_point() else x


def _filter_axis(site: Site, x: Tensor, axis: int, taps: Filter) -> Tensor:
    sources = site.constant(taps.sources)
    total = x.index_select(axis, sources[0])
    if taps.weights is None:
        return total
    weights = site.constant(taps.weights).reshape(*sources.shape, *[1] * (x.ndim - axis - 1))
    total *= weights[0]
    for tap in range(1, len(sources)):
        total += x.index_select(axis, sources[tap]) * weights[tap]
    return total


def _resize_adjoint(site: Site, y: Tensor) -> Tensor:
    filters = _filters(site, site.shape).items()
    dtype = _blend_dtype(site)
    return _resample(site, y, {axis: f.transposed(site.shape[axis], dtype) for axis, f in filters})


LOWERINGS: dict[str, Lowering] = {
    "pad": _pad,
    "pad_adjoint": _pad_adjoint,
    "resize": lambda site, x: _resample(site, x, _filters(site, x.shape)),
    "resize_adjoint": _resize_adjoint,
}
