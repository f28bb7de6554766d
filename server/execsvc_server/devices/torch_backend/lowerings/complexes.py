"""Elementwise ops in which torch's complex numbers differ from NumPy's."""

import math

import torch
from torch import Tensor

from execsvc_server.devices.torch_backend.site import Lowering, Site, each

_MAX_MULTIPLIED = 99


def _by_parts(site: Site, *tensors: Tensor) -> Tensor:
    """torch would multiply an addend by 1 + 0j, which makes NaN of an infinity."""
    parts = getattr(torch, site.name)(*map(torch.view_as_real, tensors))
    return torch.view_as_complex(parts.contiguous())


def _sign(site: Site, x: Tensor) -> Tensor:
    parts = torch.view_as_real(x)
    directions = torch.view_as_complex((parts.sign() * parts.isinf()).contiguous())
    return torch.where(x.real.isinf() ^ x.imag.isinf(), directions, torch.sgn(x))


def _log2(site: Site, x: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(x.log()) * math.log2(math.e))


def _pow(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    is_whole = (x2.imag == 0) & (x2.real == x2.real.round()) & (x2.real.abs() <= _MAX_MULTIPLIED)
    exponents = torch.where(is_whole, x2.real, 0).to(torch.int64)
    powers = torch.where(is_whole, _multiplied(x1, exponents), torch.pow(x1, x2))
    of_zero = torch.where(x2.real > 0, 0, x1.new_full((), complex(math.nan, math.nan)))
    return torch.where(x2 == 0, 1, torch.where(x1 == 0, of_zero, powers))


def _multiplied(base: Tensor, exponents: Tensor) -> Tensor:
    """Unlike logarithms, products make exactly -1 of 1j ** 2."""
    product, square, remaining = torch.ones_like(base), base, exponents.abs()
    while remaining.any():
        product = torch.where(remaining % 2 == 1, product * square, product)
        square, remaining = square * square, remaining // 2
    return torch.where(exponents == 1, base, torch.where(exponents < 0, 1 / product, product))


COMPLEX_LOWERINGS: dict[str, Lowering] = {
    **each("add subtract negative round", _by_parts),
    "sign": _sign,
    "log2": _log2,
    "pow": _pow,
    "expm1": lambda site, x: torch.where(x.isfinite(), x.expm1(), x.exp() - 1),
}
