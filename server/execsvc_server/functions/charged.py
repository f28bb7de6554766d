"""Arrays that count against a budget for as long as they live."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.ops.plan import Plan
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge


def run_charged(budget: Budget, planned: Plan, inputs: Sequence[Any]) -> list[np.ndarray[Any, Any]]:
    room = Charge(budget, planned.nbytes, planned.op.name)
    arrays = run_kernel(np, planned, inputs)
    del room
    return [charged(array, budget, planned.op.name) for array in arrays]


def charged(array: np.ndarray[Any, Any], budget: Budget, what: str) -> np.ndarray[Any, Any]:
    # A view of its own, since a kernel may have returned an input as it was.
    view = array.view()
    weakref.finalize(view, id, Charge(budget, array.nbytes, what))
    return view
