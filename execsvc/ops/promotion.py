"""Dtype questions that the rules share.

Rules ask NumPy for result dtypes, on empty or one-element samples, instead of repeating its tables:
those depend on its version and on ml_dtypes. They never cast a sample to or from a string dtype of
the caller's width, for which NumPy allocates buffers even when the array is empty.
"""

from typing import Any, TypeAlias

import numpy as np

from execsvc.items.arraytype import ArrayType
from execsvc.ops.op import Operand

DType: TypeAlias = np.dtype[Any]

INDEX_DTYPE: DType = np.dtype(np.intp)


def as_array_type(operand: Operand) -> ArrayType:
    """Take a Python scalar as a 0-d array of its default dtype."""
    return operand if isinstance(operand, ArrayType) else ArrayType(np.dtype(operand), ())


def empty_sample(operand: Operand) -> Any:
    """Return a value that promotes as the operand does, and holds no memory."""
    return np.empty(0, operand.dtype) if isinstance(operand, ArrayType) else operand(1)


def is_number(dtype: DType) -> bool:
    # The types of ml_dtypes have kind "V", as records do.
    return dtype.kind in "biufc" or (dtype.kind == "V" and not issubclass(dtype.type, np.void))


def narrows_to(bound: DType | None, dtype: DType) -> bool:
    """Say whether `clip` casts a bound to `dtype`, as the standard asks, where NumPy promotes."""
    if bound is None or bound == dtype:
        return False
    if dtype.kind in "iu":
        return bound.kind in "iu"
    is_float = dtype.kind == "f" or dtype.name == "bfloat16"
    return is_float and is_number(bound) and bound.kind != "c"


def require_number(dtype: DType) -> None:
    if not is_number(dtype):
        raise TypeError(f"it needs numbers, not {dtype}")


def require_number_or_time(dtype: DType) -> None:
    if not is_number(dtype) and dtype.kind not in "mM":
        raise TypeError(f"it needs numbers or times, not {dtype}")


def require_cast(source: DType, target: DType) -> None:
    # NumPy only warns of this, and a warning in the daemon reaches nobody.
    if source.kind == "c" and is_number(target) and target.kind not in "bc":
        raise TypeError(
            f"a cast from {source} to {target} would drop the imaginary part; take `real` first"
        )
    crosses_records = issubclass(source.type, np.void) != issubclass(target.type, np.void)
    if crosses_records or not np.can_cast(source, target, "unsafe"):
        raise TypeError(f"{source} cannot be cast to {target}")
