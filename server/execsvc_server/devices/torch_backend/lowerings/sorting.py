"""Sorts, searches and sets. As in NumPy, NaN comes last, and no NaN equals another."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from execsvc_server.devices.torch_backend.site import (
    Lowering,
    Site,
    dtype_of,
    each,
    from_ordered,
    ordered,
)


def _sorted(x: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    keys, order = ordered(x).sort(dim=axis, descending=descending, stable=True)
    return from_ordered(keys, dtype_of(x)), order


def _sort(site: Site, x: Tensor) -> Tensor:
    values, order = _sorted(x, site.attributes["axis"], site.attributes["descending"])
    return order if site.name == "argsort" else values


def _top_k(site: Site, x: Tensor) -> list[Tensor]:
    """torch's `topk` would choose among equals as it pleased."""
    axis, k = site.attributes["axis"], site.attributes["k"]
    return [each.narrow(axis, 0, k) for each in _sorted(x, axis, site.attributes["largest"])]


def _unique(site: Site, x: Tensor) -> Any:
    values, order = _sorted(x.reshape(-1), 0, descending=False)
    is_first = torch.ones_like(order, dtype=torch.bool)
    is_first[1:] = values[1:] != values[:-1]
    if site.name == "unique_values":
        return values[is_first]
    starts = is_first.nonzero()[:, 0]
    counts = starts.diff(append=site.constant([x.numel()]))
    if site.name == "unique_counts":
        return values[starts], counts
    inverse = torch.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1).reshape(x.shape)
    if site.name == "unique_inverse":
        return values[starts], inverse
    return values[starts], order[starts], inverse, counts


def _comparable(site: Site, *tensors: Tensor) -> list[Tensor]:
    dtype = np.result_type(*map(dtype_of, tensors))
    return [ordered(site.cast(x, dtype)).contiguous() for x in tensors]


def _searchsorted(site: Site, x1: Tensor, x2: Tensor, *sorter: Tensor) -> Tensor:
    members, values = _comparable(site, x1, x2)
    side, length = site.attributes["side"], len(members)
    if sorter:
        order = sorter[0].to(torch.int64)
        if ((order < 0) | (order >= length)).any():
            raise ValueError("Sorter index out of range.")
        members = members[order]
    if not members.is_floating_point():
        return torch.searchsorted(members, values, side=side)
    numbers = length - int(members.isnan().sum())  # A NaN would send torch's search astray.
    places = torch.searchsorted(members[:numbers], values, side=side)
    return torch.where(values.isnan(), numbers if side == "left" else length, places)


def _isin(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    values, members = _comparable(site, x1, x2)
    return torch.isin(values, members, invert=site.attributes["invert"])


LOWERINGS: dict[str, Lowering] = {
    **each("sort argsort", _sort),
    **each("unique_values unique_counts unique_inverse unique_all", _unique),
    "top_k": _top_k,
    "searchsorted": _searchsorted,
    "isin": _isin,
}
