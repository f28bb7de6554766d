"""Activations, normalisation and classes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from execsvc.ops.shapes import resolve_axes
from execsvc_server.devices.torch_backend.site import Lowering, Site, each, signed


def _softmax(site: Site, x: Tensor) -> Any:
    return getattr(torch, site.name)(site.operand(x), site.attributes["axis"])


def _layer_norm(site: Site, x: Tensor, *affine: Tensor) -> Tensor:
    axes = resolve_axes(site.attributes["axis"], x.ndim)
    last = tuple(range(x.ndim - len(axes), x.ndim))
    lanes = site.operand(x).movedim(axes, last)[..., None]  # torch needs at least one axis.
    result = functional.layer_norm(lanes, lanes.shape[-len(axes) - 1 :], eps=site.attributes["eps"])
    result = result[..., 0].movedim(last, axes)
    if site.attributes["has_weight"]:
        result *= site.operand(affine[0])
    if site.attributes["has_bias"]:
        result += site.operand(affine[-1])
    return result


def _one_hot(site: Site, x: Tensor) -> Tensor:
    classes, count = x.to(torch.int64), site.attributes["num_classes"]
    if not x.numel():
        return site.full(site.shape, 0)
    for extreme in map(int, torch.aminmax(classes)):
        if not 0 <= extreme < count:
            raise ValueError(f"class {extreme} is out of range for num_classes={count}")
    return signed(site.full(site.shape, 0)).scatter_(-1, classes[..., None], 1)


LOWERINGS: dict[str, Lowering] = {
    **each("softmax log_softmax", _softmax),
    "relu": lambda site, x: x if site.dtype.kind in "bu" else x.relu(),
    "sigmoid": lambda site, x: site.operand(x).sigmoid(),
    "layer_norm": _layer_norm,
    "one_hot": _one_hot,
}
