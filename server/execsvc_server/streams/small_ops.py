"""Runs a few cheap ops in a row, with no node for any, and a value only for those still wanted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.ops.plan import plan
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.streams.values import NUMBERS, Value


def compute_small_ops(
    ops: Sequence[Any],
    kept: Sequence[Any],
    handles: Mapping[int, Value],
    stream: object,
    budget: Budget,
) -> dict[int, Value] | None:
    """Return the `kept` outputs, or None if any op needs a node. Trusts nothing, and may raise."""
    made: dict[int, tuple[Any, Any]] = {}
    values = {}
    nbytes = 0
    operand: Any
    for output, op, inputs, attrs in ops:
        if type(output) is not int or output in handles or output in made:
            return None
        operands: list[Any] = []
        arrays = []
        for given in inputs:
            if type(given) is not int:
                (data,) = given
                if type(given) is not tuple or (operand := type(data)) not in NUMBERS:
                    return None
            elif given in made:
                operand, data = made[given]
            else:
                value = handles[given]
                if value.error or not value.happened or value.operand is None:
                    return None
                operand, data = value.operand, value.data
            operands.append(operand)
            arrays.append(data)
        planned = plan(op, tuple(operands), attrs)
        if not (planned.cheap and planned.exact and planned.nbytes < INLINE_BYTES):
            return None
        (kind,) = planned.outputs
        if output in kept:
            value = values[output] = Value(stream)
            value.owner = Charge(budget, planned.nbytes, op)
            (value.data,) = (data,) = run_kernel(np, planned, arrays)
            value.operand, value.happened = kind, True
        else:
            nbytes += planned.nbytes
            (data,) = run_kernel(np, planned, arrays)
        made[output] = kind, data
    # The rest are gone before the loop does anything else, so they need only have fitted.
    return values if not nbytes or budget.has_room(nbytes) else None
