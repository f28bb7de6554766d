"""Products of vectors and matrices, and Fourier transforms."""

from typing import Any

import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.ops.fft import signal_lengths
from execsvc.ops.linalg import contracted_axes, vector_axis
from execsvc.ops.precision import working_dtype
from execsvc_server.devices.torch_backend.lowerings.arrangement import diagonal
from execsvc_server.devices.torch_backend.lowerings.decompositions import inverse
from execsvc_server.devices.torch_backend.site import Lowering, Site, dtype_of, each, signed


def _factor(site: Site, x: Tensor) -> Tensor:
    """torch itself sums 16-bit floats in float32. It multiplies no matrices of bool."""
    x = site.cast(x)
    return x.to(torch.float32) if x.dtype is torch.bool else signed(x)


def _tensordot(site: Site, x1: Tensor, x2: Tensor) -> Any:
    axes = contracted_axes(site.attributes["axes"], x1.ndim, x2.ndim)
    return xp.tensordot(_factor(site, x1), _factor(site, x2), axes=axes)


def _vectors(site: Site, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor, int]:
    first, second = xp.broadcast_arrays(site.operand(x1), site.operand(x2))
    return first, second, vector_axis(site.attributes["axis"], x1.ndim, x2.ndim)


def _vecdot(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    x1, x2, axis = _vectors(site, x1, x2)
    return (x1.conj() * x2).sum(axis)


def _cross(site: Site, x1: Tensor, x2: Tensor) -> Any:
    x1, x2, axis = _vectors(site, x1, x2)
    return torch.linalg.cross(x1, x2, dim=axis)


def _matrix_power(site: Site, x: Tensor) -> Tensor:
    n, base = site.attributes["n"], _factor(site, x)
    if n < 0:
        base = site.cast(inverse(site, x))
    result = torch.eye(x.shape[-1], device=site.device).to(base.dtype).expand(site.shape)
    for place, bit in enumerate(f"{abs(n):b}" if n else ""):
        if place == 0:
            result = base
            continue
        result = _factor(site, result @ result)
        result = _factor(site, result @ base) if bit == "1" else result
    return result


def _transform_axis(site: Site, x: Tensor) -> Any:
    n, axis, norm = (site.attributes[name] for name in ("n", "axis", "norm"))
    return getattr(torch.fft, site.name)(site.cast(x, working_dtype(dtype_of(x))), n, axis, norm)


def _transform(site: Site, x: Tensor) -> Any:
    lengths = signal_lengths(
        site.name, tuple(x.shape), site.attributes["s"], site.attributes["axes"]
    )
    x, transform = site.cast(x, working_dtype(dtype_of(x))), getattr(torch.fft, site.name)
    return transform(x, tuple(lengths.values()), tuple(lengths), site.attributes["norm"])


LOWERINGS: dict[str, Lowering] = {
    **each("fft ifft rfft irfft hfft ihfft", _transform_axis),
    **each("fftn ifftn rfftn irfftn", _transform),
    "matmul": lambda site, x1, x2: _factor(site, x1) @ _factor(site, x2),
    "tensordot": _tensordot,
    "vecdot": _vecdot,
    "cross": _cross,
    "outer": lambda site, x1, x2: site.operand(x1)[:, None] * site.operand(x2),
    "trace": lambda site, x: site.operand(diagonal(site, x)).sum(-1),
    "matrix_power": _matrix_power,
}
