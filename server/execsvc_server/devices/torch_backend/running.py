"""Run a planned op on tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan
from execsvc_server.devices.torch_backend.lowerings import CHECKING_VALUES, LOWERINGS
from execsvc_server.devices.torch_backend.plugins import run_plugin
from execsvc_server.devices.torch_backend.site import Site
from execsvc_server.devices.torch_backend.tensors import release_base, torch_dtype


def run_plan(plan: Plan, inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    dtypes = [torch_dtype(output.dtype) for output in plan.outputs]
    if plan.scalar_dtypes:
        inputs = [
            value if dtype is None else Site(plan, device).constant(value, dtype)
            for value, dtype in zip(inputs, plan.scalar_dtypes, strict=True)
        ]
    if (lowering := LOWERINGS.get(plan.op.name)) is None:
        results = run_plugin(plan, inputs, device)
    elif _has_nothing_to_do(plan, inputs):  # Many of torch's ops refuse an empty tensor.
        results = [
            torch.empty(output.shape, dtype=dtype, device=device)
            for output, dtype in zip(plan.outputs, dtypes, strict=True)
        ]
    else:
        result = lowering(Site(plan, device), *inputs)
        results = result if plan.op.several else [result]
    return [
        _finish(tensor, output, plan.exact)
        for tensor, output in zip(results, plan.outputs, strict=True)
    ]


def _has_nothing_to_do(plan: Plan, inputs: Sequence[Any]) -> bool:
    if plan.nbytes or not plan.exact or plan.op.name in CHECKING_VALUES:
        return False
    return all(isinstance(x, Tensor) for x in inputs)  # A Python int may be out of range.


def _finish(tensor: Tensor, output: ArrayType, exact: bool) -> Tensor:
    tensor = tensor.to(torch_dtype(output.dtype)).resolve_conj().resolve_neg()
    if exact and tensor.shape != output.shape:
        tensor = tensor.reshape(output.shape)
    return release_base(tensor)
