"""The arithmetic in which a uint64 differs from the int64 of the same bits."""

import torch
from torch import Tensor

from execsvc_server.devices.torch_backend.site import Lowering, Site, ordered

_BELOW_SIGN = 2**63 - 1


def _is_at_least(x1: Tensor, x2: Tensor) -> Tensor:
    return ordered(x1.view(torch.uint64)) >= ordered(x2.view(torch.uint64))


def _halved(x: Tensor) -> Tensor:
    return (x >> 1) & _BELOW_SIGN


def _floor_divide(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    """Half of x1 fits in an int64, and twice its quotient is short by at most 1."""
    quotient = torch.where(x2 > 0, (_halved(x1) // x2.clamp(min=1)) << 1, 0)
    return quotient + (_is_at_least(x1 - quotient * x2, x2) & (x2 != 0))


def _remainder(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    return torch.where(x2 == 0, 0, x1 - _floor_divide(site, x1, x2) * x2)


def _pow(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    # Modulo 2**64, powers this high repeat every 2**62.
    return torch.pow(x1, torch.where(x2 < 0, x2 & _BELOW_SIGN | 2**62, x2))


UINT64_LOWERINGS: dict[str, Lowering] = {
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "pow": _pow,
    "bitwise_right_shift": lambda site, x1, x2: torch.where(x2 == 0, x1, _halved(x1) >> (x2 - 1)),
}
