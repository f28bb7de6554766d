"""Run a planned op on its inputs."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from execsvc.errors import Error, InvalidArgumentError, ResourceExhaustedError
from execsvc.ops.plan import Plan
from execsvc.ops.table import FAMILY_TITLES
from execsvc.plugins.ops import plugin_kernel
from execsvc_server.kernels import sliced
from execsvc_server.kernels.kernel import Kernel, Namespace

KERNELS: dict[str, Kernel] = {
    name: kernel
    for family in FAMILY_TITLES
    for name, kernel in importlib.import_module(f"execsvc_server.kernels.{family}").KERNELS.items()
}

KERNEL_ERRORS = (MemoryError, IndexError, ValueError, TypeError, ArithmeticError, RuntimeError)


def kernel_of(name: str) -> Kernel:
    return KERNELS.get(name) or plugin_kernel(name)


def run_kernel(
    xp: Namespace, plan: Plan, inputs: Sequence[NDArray[Any] | complex]
) -> tuple[NDArray[Any], ...]:
    """Return the outputs that the plan predicts. They may be views; inputs are never written to."""
    op = plan.op
    kernel = kernel_of(op.name)
    try:
        if plan.scalar_dtypes:
            inputs = [
                value if dtype is None else xp.asarray(value, dtype=dtype)
                for value, dtype in zip(inputs, plan.scalar_dtypes, strict=True)
            ]
        if plan.slice_size:
            result = sliced.KERNELS[op.name](xp, plan, kernel, *inputs)
        else:
            result = kernel(xp, *inputs, **plan.kwargs) if plan.kwargs else kernel(xp, *inputs)
        if type(result) is np.ndarray:
            return (result,)
        # NumPy gives scalars in place of 0-d arrays.
        if not op.several:
            return (xp.asarray(result, dtype=plan.outputs[0].dtype),)
        return tuple(map(xp.asarray, result))
    except KERNEL_ERRORS as error:
        raise kernel_failure(plan, error) from None


def kernel_failure(plan: Plan, error: Exception) -> Error:
    if isinstance(error, MemoryError):
        return ResourceExhaustedError(
            f"{plan.op.name} ran out of memory; its outputs need up to {plan.nbytes} bytes"
        )
    # The rule accepted the shapes and dtypes, so what NumPy refuses is a value.
    return InvalidArgumentError(f"{plan.op.name}: {error}")
