"""Holds a plugin's rule and kernel to what the rest of execsvc takes on trust from its own."""

import copy
import dataclasses
import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.graph.graph import operand_of
from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Op, Prediction
from execsvc.plugins import OpPlugin
from execsvc.plugins.loading import MISHAPS, describe


def guarded(plugin: OpPlugin) -> OpPlugin:
    """Every mishap becomes a ValueError, which fails one node and names the op."""
    op = copy.copy(plugin.op)
    op.rule = functools.partial(_predict, plugin.op.rule)
    op.ufunc = None  # Or a function would call it in place of the kernel.
    if plugin.derivative is not None:
        op.derivative = plugin.derivative
    return dataclasses.replace(plugin, op=op, kernel=functools.partial(_run, op, plugin.kernel))


def read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _predict(rule: Callable[..., Prediction], /, *operands: Any, **attributes: Any) -> Prediction:
    try:
        return _checked(rule(*operands, **attributes))
    except (TypeError, ValueError):
        raise
    except MISHAPS as error:
        raise ValueError(f"the plugin's rule raised {describe(error)}") from None


def _checked(prediction: Prediction) -> Prediction:
    outputs = tuple(
        ArrayType(np.dtype(dtype), tuple(map(operator.index, shape)))
        for dtype, shape in prediction.outputs
    )
    # Its size would be negative too, and a charge of it would raise the memory limit.
    if any(length < 0 for output in outputs for length in output.shape):
        raise ValueError("the plugin's rule gave a shape with a negative length")
    if not isinstance(prediction.work, numbers.Real | None):
        raise ValueError(f"the plugin's rule gave {prediction.work!r:.40} as its work")
    return prediction._replace(outputs=outputs, slice_size=0)


def _run(op: Op, kernel: Callable[..., Any], xp: Any, /, *inputs: Any, **attributes: Any) -> Any:
    try:
        result = kernel(xp, *map(read_only, inputs), **attributes)
        if xp is not np:
            return result  # Its back end knows these arrays, and checks them.
        arrays = [np.asarray(each) for each in (result if op.several else [result])]
    except MemoryError:
        raise
    except MISHAPS as error:
        raise ValueError(f"the plugin's kernel raised {describe(error)}") from None
    _check_results(arrays, op.rule(*map(operand_of, inputs), **attributes))
    return arrays if op.several else arrays[0]


def _check_results(arrays: list[np.ndarray[Any, Any]], prediction: Prediction) -> None:
    made = [ArrayType(array.dtype, array.shape) for array in arrays]
    fits = operator.eq if prediction.exact else _is_within
    if len(made) != len(prediction.outputs) or not all(map(fits, made, prediction.outputs)):
        raise ValueError(
            f"the plugin's kernel returned {', '.join(map(str, made)):.200}, "
            f"but its rule promised {', '.join(map(str, prediction.outputs)):.200}"
        )


def _is_within(made: ArrayType, bound: ArrayType) -> bool:
    same_rank = len(made.shape) == len(bound.shape)
    return made.dtype == bound.dtype and same_rank and made.size <= bound.size
