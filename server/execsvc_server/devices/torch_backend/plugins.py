"""A plugin's op, whose kernel gets torch's Array API namespace as `xp`."""

from collections.abc import Sequence
from typing import Any

import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan
from execsvc.plugins.ops import plugin_kernel
from execsvc_server.devices.torch_backend.tensors import torch_dtype


def run_plugin(plan: Plan, inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    with device, torch.no_grad():
        result = plugin_kernel(plan.op.name)(xp, *inputs, **plan.kwargs)
    made = [torch.as_tensor(x, device=device) for x in (result if plan.op.several else [result])]
    pairs = zip(made, plan.outputs, strict=False)
    if len(made) != len(plan.outputs) or not all(_fits(*pair, plan.exact) for pair in pairs):
        returned = ", ".join(f"{x.dtype}{list(x.shape)}" for x in made)
        raise ValueError(
            f"the plugin's kernel returned {returned:.200}, "
            f"but its rule promised {', '.join(map(str, plan.outputs)):.200}"
        )
    return [x.detach() for x in made]


def _fits(made: Tensor, promised: ArrayType, exact: bool) -> bool:
    if made.dtype != torch_dtype(promised.dtype) or made.ndim != len(promised.shape):
        return False
    return made.shape == promised.shape if exact else made.numel() <= promised.size
