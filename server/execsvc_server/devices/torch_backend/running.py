"""Run a planned op on tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from array_api_compat import torch as xp
from torch import Tensor

from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan
from execsvc.plugins.ops import plugin_kernel
from execsvc_server.devices.torch_backend.lowerings import CHECKING_VALUES, LOWERINGS
from execsvc_server.devices.torch_backend.site import Site
from execsvc_server.devices.torch_backend.tensors import release_base, torch_dtype


def run_plan(plan: Plan, inputs: Sequence[Any], device: torch.device) -> list[Tensor]:
    dtypes = [torch_dtype(output.dtype) for output in plan.outputs]
    lowering = LOWERINGS.get(plan.op.name)
    if lowering and plan.exact and not plan.nbytes and plan.op.name not in CHECKING_VALUES:
        # Many of torch's ops refuse an empty tensor.
        return [
            torch.empty(output.shape, dtype=dtype, device=device)
            for output, dtype in zip(plan.outputs, dtypes, strict=True)
        ]
    site = Site(plan, device)
    if plan.scalar_dtypes:
        inputs = [
            value if dtype is None else site.constant(value, dtype)
            for value, dtype in zip(inputs, plan.scalar_dtypes, strict=True)
        ]
    result = lowering(site, *inputs) if lowering else _run_plugin(site, inputs)
    results = result if plan.op.several else (result,)
    return [
        _finish(tensor, output, plan.exact)
        for tensor, output in zip(results, plan.outputs, strict=True)
    ]


def _run_plugin(site: Site, inputs: Sequence[Any]) -> Any:
    with site.device, torch.no_grad():
        return plugin_kernel(site.name)(xp, *inputs, **site.attributes)


def _finish(tensor: Tensor, output: ArrayType, exact: bool) -> Tensor:
    tensor = tensor.to(torch_dtype(output.dtype)).resolve_conj().resolve_neg()
    if exact and tensor.shape != output.shape:
        tensor = tensor.reshape(output.shape)
    return release_base(tensor)
