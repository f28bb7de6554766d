"""What a lowering knows of its node, and the casts that lowerings share.

torch promotes by rules of its own, so it is left nothing to promote. It stores unsigned integers of
more than 8 bits but hardly computes with them, so signed ones stand in.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.ops.plan import Plan
from execsvc.ops.promotion import DType
from execsvc_server.devices.torch_backend.tensors import NUMPY_DTYPES, from_numpy, torch_dtype
from execsvc_server.kernels.run import KERNELS

Lowering: TypeAlias = Callable[..., Any]
"""Called as `lowering(site, *inputs)`. Its results then get the plan's dtypes and shapes."""

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# NumPy too computes with 16-bit floats in float32, and rounds the result.
_WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
}
_SIGN_BIT = -(2**63)


class Site:
    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.name = plan.op.name
        self.attributes = plan.kwargs
        self.dtype, self.shape = plan.outputs[0]
        self.device = device

    def attributes_but(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.attributes.items() if key not in names}

    def kernel(self, *inputs: Tensor) -> Any:
        return KERNELS[self.name](xp, *inputs, **self.attributes)

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        # NumPy refuses a Python int that is out of range, where torch might wrap it.
        with np.errstate(all="ignore"):
            return from_numpy(np.asarray(value, dtype)).to(self.device)

    def cast(self, x: Any, dtype: DType | None = None) -> Tensor:
        """Give a tensor or a Python number a dtype, which by default is the result's."""
        dtype = self.dtype if dtype is None else dtype
        return x.to(torch_dtype(dtype)) if isinstance(x, Tensor) else self.constant(x, dtype)

    def operand(self, x: Any) -> Tensor:
        """Make an input ready for sums and products in the result's dtype."""
        return widened(self.cast(x))

    def full(self, shape: tuple[int, ...], value: complex) -> Tensor:
        with np.errstate(all="ignore"):
            element = self.constant(np.full((), value, self.dtype))
        return element.expand(shape).clone(memory_format=torch.contiguous_format)

    def arange(self, length: int, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.arange(length, dtype=dtype, device=self.device)


def dtype_of(x: Tensor) -> DType:
    return NUMPY_DTYPES[x.dtype]


def signed(x: Tensor) -> Tensor:
    """The same bits, in a dtype that every op that only moves elements takes."""
    return x.view(_SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def widened(x: Tensor) -> Tensor:
    """The same values; but a uint64 wraps, which sums and products do not notice."""
    return x.to(_WIDER[x.dtype]) if x.dtype in _WIDER else signed(x)


def ordered(x: Tensor) -> Tensor:
    """Keys that torch can compare, and that are in the order of the values."""
    if x.is_complex():
        raise NotImplementedError("torch does not order complex numbers")
    if x.dtype is torch.uint64:
        return signed(x) ^ _SIGN_BIT
    return x.to(torch.uint8) if x.dtype is torch.bool else widened(x)


def from_ordered(keys: Tensor, dtype: DType) -> Tensor:
    return keys ^ _SIGN_BIT if dtype == np.uint64 else keys


def each(names: str, lowering: Lowering) -> dict[str, Lowering]:
    return dict.fromkeys(names.split(), lowering)
