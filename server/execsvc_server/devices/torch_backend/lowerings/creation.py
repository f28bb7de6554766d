"""Ops that make an array from attributes, or from a seed."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from execsvc_server.devices.torch_backend.site import Lowering, Site, each, signed
from execsvc_server.devices.torch_backend.tensors import to_numpy
from execsvc_server.kernels import random


def _filled(value: int, site: Site, *like: Tensor) -> Tensor:
    return site.full(site.shape, site.attributes.get("fill_value", value))


def _eye(site: Site) -> Tensor:
    rows, columns = site.shape
    result = site.full(site.shape, 0)
    signed(result).diagonal(max(-rows, min(site.attributes["k"], columns))).fill_(1)
    return result


def _arange(site: Site) -> Tensor:
    """As NumPy does, cast the first two elements, and go on by their difference."""
    start, stop, step = (site.attributes[name] for name in ("start", "stop", "step"))
    start = 0 if stop is None else start
    first = site.operand(start)
    if site.shape == (1,):
        return first
    return site.arange(site.shape[0]).to(first.dtype) * (site.operand(start + step) - first) + first


def _linspace(site: Site) -> Tensor:
    start, stop, num = (site.attributes[name] for name in ("start", "stop", "num"))
    start, stop, intervals = start * 1.0, stop * 1.0, num - site.attributes["endpoint"]
    values: Tensor = site.arange(num, torch.float64) * ((stop - start) / max(intervals, 1)) + start
    if 0 < intervals < num:
        values[-1] = stop
    return values.floor() if site.dtype.kind in "iu" else values


def _frequencies(site: Site) -> Tensor:
    n, cycles = site.attributes["n"], site.arange(site.shape[0], torch.float64)
    if site.name == "fftfreq":
        cycles[(n + 1) // 2 :] -= n
    return cycles * (1.0 / float(n * site.attributes["d"]))


def _draw(site: Site, seed: Tensor) -> Tensor:
    """Draw on the host, so that a seed means the same on every device."""
    return site.constant(random.KERNELS[site.name](np, to_numpy(seed), **site.attributes))


LOWERINGS: dict[str, Lowering] = {
    **each("zeros zeros_like empty empty_like", partial(_filled, 0)),
    **each("ones ones_like full full_like", partial(_filled, 1)),
    **each("fftfreq rfftfreq", _frequencies),
    **each(" ".join(random.KERNELS), _draw),
    "eye": _eye,
    "arange": _arange,
    "linspace": _linspace,
}
