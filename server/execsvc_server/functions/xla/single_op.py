"""Compiles one planned op for one device, in a form that serves any values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from execsvc.errors import UnimplementedError
from execsvc.ops.plan import Plan
from execsvc_server.functions.xla.lowerings import LOWERINGS
from execsvc_server.functions.xla.lowerings.elementwise import is_small_power, loop_dtypes
from execsvc_server.functions.xla.patience import within_time_limit
from execsvc_server.functions.xla.program import compile_lowered
from execsvc_server.functions.xla.tracing import lower_op


@dataclass(frozen=True, slots=True)
class OpCall:
    """All that an executable depends on. A plan cannot be hashed, so `planned` stands for it."""

    plan: Plan = field(compare=False)
    planned: tuple[Any, ...]
    operands: tuple[Any, ...]
    """A shape and a dtype for each input that is fed, and the number for one that is built in."""
    device: Any

    @classmethod
    def of(cls, plan: Plan, inputs: Sequence[Any], device: Any) -> "OpCall":
        operands = tuple([(x.shape, x.dtype) if is_fed(x) else x for x in inputs])
        return cls(plan, (plan.op.name, repr(plan.kwargs), plan.outputs), operands, device)


def is_fed(operand: Any) -> bool:
    return hasattr(operand, "shape")


def with_numbers_fed(plan: Plan, inputs: Sequence[Any]) -> Sequence[Any]:
    """Cast Python numbers as NumPy would. Built in, each value would need a compilation."""
    if all(map(is_fed, inputs)):
        return inputs
    if plan.op.name == "pow" and is_fed(inputs[0]) and is_small_power(inputs[1]):
        return inputs
    dtypes = plan.scalar_dtypes or (
        loop_dtypes(plan.op.name, inputs) if plan.op.ufunc else [None] * len(inputs)
    )
    return [
        x if is_fed(x) else np.asarray(x, plan.outputs[0].dtype if dtype is None else dtype)
        for x, dtype in zip(inputs, dtypes, strict=True)
    ]


def compile_op(call: OpCall) -> Any:
    """Return None if XLA refuses. An executable gives the outputs, and its doubt or None."""
    if call.plan.op.name not in LOWERINGS:
        return None
    try:
        return within_time_limit(functools.partial(_compile, call))
    except UnimplementedError:
        return None


def _compile(call: OpCall) -> Any:
    sharding = jax.sharding.SingleDeviceSharding(call.device)
    with jax.enable_x64(True):
        operands = [
            jax.ShapeDtypeStruct(*each, sharding=sharding) if type(each) is tuple else each
            for each in call.operands
        ]
        return compile_lowered(lambda: lower_op(call.plan, operands, sharding))
