"""Turns a node into the quickest call that computes it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from execsvc.graph.checking import check_output_count
from execsvc.graph.graph import Constant, Node, Types, operand_of
from execsvc.graph.passes.memory import has_one_order
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import Plan, plan
from execsvc_server.functions.charged import run_charged
from execsvc_server.kernels.run import kernel_of, run_kernel
from execsvc_server.memory.budget import Budget

ABSENT = -1

# NumPy deprecates a third positional argument for these two.
_OUT_BY_KEYWORD = (np.maximum, np.minimum)
_UFUNCS_CAN_GIVE_0D = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
# A smaller array is allocated sooner than its order is checked.
_WORTH_A_CHECK_BYTES = 8192


class Step(NamedTuple):
    """`call` takes the values of up to three registers, and its result goes to `output`.

    With no `first`, it takes all the registers and the budget, and stores its own results.
    """

    call: Callable[..., Any]
    first: int = ABSENT
    second: int = ABSENT
    third: int = ABSENT
    output: int = ABSENT


def step_for(
    node: Node, planned: Plan | None, types: Types, inputs: list[int], outputs: list[int]
) -> Step:
    """`inputs` and `outputs` are registers."""
    if planned is None or not planned.exact:
        return Step(functools.partial(_plan_and_run, node, inputs, outputs))
    if planned.scalar_dtypes or planned.slice_size or planned.op.several or not 0 < len(inputs) < 4:
        return Step(functools.partial(_run_planned, planned, inputs, outputs))
    call = _plain_call(planned)
    if node.into is not None and (in_place := _in_place_call(node, planned, types)) is not None:
        call, inputs = in_place, [*inputs, inputs[node.inputs.index(node.into)]]
    first, second, third = (*inputs, ABSENT, ABSENT)[:3]
    return Step(call, first, second, third, outputs[0])


def surely_in_place(node: Node, planned: Plan | None, types: Types) -> bool:
    if node.into is None or planned is None or planned.slice_size:
        return False
    return _keeps_its_order(node, types)


def as_operand(constant: Constant | None, planned: Plan | None, node: Node, types: Types) -> Any:
    """Return the 0-d array that a ufunc would make of a Python number on every call, or None."""
    if type(constant) not in (int, float) or planned is None or planned.op.ufunc is None:
        return None
    dtypes = [kind.dtype for value in node.inputs if isinstance(kind := types[value], ArrayType)]
    # Where the result has the array's dtype, so has the loop.
    if dtypes != [planned.outputs[0].dtype] or dtypes[0].kind not in "iuf":
        return None
    try:
        return np.asarray(constant, dtypes[0])
    except OverflowError:
        return None


def _plain_call(planned: Plan) -> Callable[..., Any]:
    op, (dtype, shape) = planned.op, planned.outputs[0]
    call: Callable[..., Any] = op.ufunc or functools.partial(
        kernel_of(op.name), np, **planned.kwargs
    )
    if shape:
        return call
    # NumPy gives scalars in place of 0-d arrays.
    if op.ufunc and _UFUNCS_CAN_GIVE_0D:
        return functools.partial(call, out=...)
    return lambda *inputs: np.asarray(call(*inputs), dtype)


def _in_place_call(node: Node, planned: Plan, types: Types) -> Callable[..., Any] | None:
    if (ufunc := planned.op.ufunc) is None:
        return None
    if _keeps_its_order(node, types):
        return _out_by_keyword(ufunc) if ufunc in _OUT_BY_KEYWORD else ufunc
    return _in_place_if_the_order_holds(ufunc) if planned.nbytes >= _WORTH_A_CHECK_BYTES else None


def _keeps_its_order(node: Node, types: Types) -> bool:
    """Whether a new result would lie in memory as the buffer does, whatever the feeds' strides."""
    others = [types[value] for value in node.inputs if value != node.into]
    return all(has_one_order(kind.shape) for kind in others if isinstance(kind, ArrayType))


def _in_place_if_the_order_holds(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    def call(first: Any, second: Any, buffer: Any) -> Any:
        # Where its inputs disagree, NumPy makes a result in C order. Order decides a sum's bits.
        if buffer.flags.c_contiguous or first.strides == second.strides:
            return ufunc(first, second, out=buffer)
        return ufunc(first, second)

    return call


def _out_by_keyword(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    return lambda first, second, buffer: ufunc(first, second, out=buffer)


def _run_planned(
    planned: Plan, inputs: list[int], outputs: list[int], values: list[Any], _budget: Budget
) -> None:
    arrays = run_kernel(np, planned, [values[place] for place in inputs])
    for place, array in zip(outputs, arrays, strict=True):
        values[place] = array


def _plan_and_run(
    node: Node, inputs: list[int], outputs: list[int], values: list[Any], budget: Budget
) -> None:
    """For shapes that depend on the data, which `peak_bytes` leaves out."""
    given = [values[place] for place in inputs]
    operands: tuple[Any, ...] = tuple(map(operand_of, given))
    planned = plan(node.op, operands, node.attrs)
    check_output_count(node, len(planned.outputs))
    for place, array in zip(outputs, run_charged(budget, planned, given), strict=True):
        values[place] = array
