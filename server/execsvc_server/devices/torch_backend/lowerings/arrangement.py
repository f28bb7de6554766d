"""Ops that move, join or repeat elements."""

from typing import Any

import torch
from torch import Tensor

from execsvc.ops.conforming import summed_axes
from execsvc.ops.shapes import replace_axis, resolve_axes
from execsvc_server.devices.torch_backend.site import Lowering, Site, each, signed, widened


def _joined(site: Site, *inputs: Tensor) -> Any:
    return site.kernel(*(signed(site.cast(x)) for x in inputs))


def _moveaxis(site: Site, x: Tensor) -> Tensor:
    source, destination = site.attributes["source"], site.attributes["destination"]
    return x.movedim(resolve_axes(source, x.ndim), resolve_axes(destination, x.ndim))


def _flip(site: Site, x: Tensor) -> Tensor:
    return signed(x).flip(resolve_axes(site.attributes["axis"], x.ndim))


def _roll(site: Site, x: Tensor) -> Tensor:
    shifts, axis, x = site.attributes["shift"], site.attributes["axis"], signed(x)
    if axis is None:
        x, axis = x.reshape(-1), 0
    axes = (axis,) if isinstance(axis, int) else axis
    for dim, shift in zip(axes, shifts * len(axes), strict=False):
        x = x.roll(shift % x.shape[dim], dim)
    return x


def _triangle(site: Site, x: Tensor) -> Any:
    rows, columns = x.shape[-2:]
    return getattr(torch, site.name)(signed(x), max(-rows, min(site.attributes["k"], columns)))


def diagonal(site: Site, x: Tensor) -> Tensor:
    rows, columns = x.shape[-2:]
    return x.diagonal(max(-rows, min(site.attributes["offset"], columns)), -2, -1)


def _meshgrid(site: Site, *vectors: Tensor) -> list[Tensor]:
    axes = list(range(len(vectors)))
    if site.attributes["indexing"] == "xy":
        axes[:2] = reversed(axes[:2])
    return [
        x.reshape(replace_axis((1,) * len(axes), axis, (len(x),))).expand(site.shape)
        for x, axis in zip(vectors, axes, strict=True)
    ]


def _repeat(site: Site, x: Tensor, *repeats: Tensor) -> Tensor:
    axis, count, total = (site.attributes[name] for name in ("axis", "count", "total"))
    if count is None:
        counts = repeats[0].to(torch.int64).reshape(-1)
        if ((counts < 0) | (counts > total)).any() or counts.sum() != total:
            raise ValueError(f"the repeats must not be negative, and must add up to {total}")
        count = total if len(counts) == 1 else counts
    if 0 in site.shape:
        return site.full(site.shape, 0)
    return signed(x).repeat_interleave(count, axis)


def _diff(site: Site, x: Tensor, *ends: Tensor) -> Tensor:
    axis, n = site.attributes["axis"] % x.ndim, site.attributes["n"]
    if not n:
        return x
    edge = replace_axis(tuple(x.shape), axis, (1,))
    parts = [site.operand(end if end.ndim else end.expand(edge)) for end in ends]
    parts.insert(int(site.attributes["has_prepend"]), site.operand(x))
    x = torch.cat(parts, axis) if ends else parts[0]
    if x.is_complex():  # Or an infinite part would make NaN of the other.
        return torch.complex(x.real.diff(n, axis), x.imag.diff(n, axis))
    return x.diff(n, axis)


def _conform_like(site: Site, x: Tensor, like: Tensor) -> Tensor:
    if axes := summed_axes(tuple(x.shape), site.shape):
        x = widened(x).sum(axes, keepdim=True)
        x = x.reshape(x.shape[max(x.ndim - like.ndim, 0) :])
    return site.cast(x if like.is_complex() else x.real).expand(site.shape)


LOWERINGS: dict[str, Lowering] = {
    **each("reshape reshape_like expand_dims squeeze", lambda site, x, *_: x.reshape(site.shape)),
    **each("permute_dims matrix_transpose", Site.kernel),
    **each("concat stack fftshift ifftshift", _joined),
    **each("tril triu", _triangle),
    "moveaxis": _moveaxis,
    "flip": _flip,
    "roll": _roll,
    "diagonal": diagonal,
    "meshgrid": _meshgrid,
    "repeat": _repeat,
    "diff": _diff,
    "conform_like": _conform_like,
    "tile": lambda site, x: signed(x).tile(site.attributes["repetitions"]),
    "broadcast_to": lambda site, x: x.expand(site.shape),
    "broadcast_arrays": lambda site, *inputs: [x.expand(site.shape) for x in inputs],
    "unstack": lambda site, x: x.unbind(site.attributes["axis"]),
}
