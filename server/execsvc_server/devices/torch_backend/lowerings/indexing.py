"""Gathers and scatters. Each index is checked first, since a bad one would disable a GPU."""

import torch
from torch import Tensor

from execsvc_server.devices.torch_backend.lowerings.selection import Selection, checked
from execsvc_server.devices.torch_backend.site import Lowering, Site, each, signed


def _getitem(site: Site, x: Tensor, *indices: Tensor) -> Tensor:
    selection = Selection(site, signed(x), indices)
    return selection.gather(selection.flipped(selection.view))


def _update(site: Site, x: Tensor, value: Tensor, *indices: Tensor) -> Tensor:
    result, value = signed(x).clone(memory_format=torch.contiguous_format), signed(site.cast(value))
    while value.shape[:1] == (1,):
        value = value[0]
    selection = Selection(site, result, indices)
    part = selection.flipped(selection.view)
    selection.scatter(part, value, accumulate=site.name == "add_at")
    if part is not selection.view:
        selection.view.copy_(selection.flipped(part))
    return result


def _take(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    axis = site.attributes["axis"]
    if axis is None:
        x, axis = x.reshape(-1), 0
    return signed(x).index_select(axis, checked(indices, x.shape[axis], axis % x.ndim).reshape(-1))


def _take_along_axis(site: Site, x: Tensor, indices: Tensor) -> Tensor:
    axis = site.attributes["axis"] % x.ndim
    return torch.take_along_dim(signed(x), checked(indices, x.shape[axis], axis), axis)


LOWERINGS: dict[str, Lowering] = {
    **each("setitem add_at", _update),
    "getitem": _getitem,
    "take": _take,
    "take_along_axis": _take_along_axis,
    "nonzero": lambda site, x: x.to(torch.bool).nonzero(as_tuple=True),
}
