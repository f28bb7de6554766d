"""The value that fills the rest of a ragged row."""

import cmath
import reprlib
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.dtypes import DType, is_ml_dtype


def check_pad(pad: object) -> None:
    if pad is not None and not isinstance(pad, (int, float, complex, str, bytes, np.generic)):
        raise InvalidArgumentError(
            f"pad must be one number, str, bytes or NumPy scalar, such as 0, "
            f"not {type(pad).__name__}"
        )


def pad_value(pad: Any, dtype: DType, where: str) -> Array | None:
    """Return `pad` as a 0-d array that `dtype` holds, or None for the dtype's zero."""
    number = _as_number(pad)
    if number == 0:
        return None
    try:
        with np.errstate(all="ignore"):
            value = _cast(pad, dtype) if number is None else _cast_number(number, dtype)
    except (TypeError, ValueError, OverflowError):
        value = None
    if value is None:
        raise InvalidArgumentError(
            f"{where} is {dtype}, which cannot hold pad={reprlib.repr(pad)}; "
            "pad=0 suits every dtype"
        )
    return value


def _is_numeric(dtype: DType) -> bool:
    return dtype.kind in "biufc" or is_ml_dtype(dtype)


def _as_number(pad: Any) -> Any:
    if isinstance(pad, np.generic):
        return pad.item() if _is_numeric(pad.dtype) else None
    return pad if isinstance(pad, (int, float, complex)) else None


def _cast_number(number: Any, dtype: DType) -> Array | None:
    if not _is_numeric(dtype):
        missing = getattr(dtype, "na_object", None)
        is_missing = isinstance(missing, float) and cmath.isnan(number)
        return np.array(missing, dtype) if is_missing else None
    if "complex" not in dtype.name:
        if number.imag:
            return None
        number = number.real
    value = np.array(number).astype(dtype)
    held = value.item()
    if "float" in dtype.name or "complex" in dtype.name:
        # Rounding is expected of a float, but overflow is not.
        same = cmath.isinf(held) == cmath.isinf(number) and cmath.isnan(held) == cmath.isnan(number)
    else:
        same = held == number
    return value if same else None


def _cast(pad: Any, dtype: DType) -> Array | None:
    given = np.array(pad)
    if given.dtype.kind != dtype.kind.replace("T", "U"):
        return None
    if dtype.kind in "SU" and given.itemsize < dtype.itemsize:
        return given  # It fits. Widening it could take gigabytes that no budget has counted.
    value = given.astype(dtype)
    # Going back shows a string that was cut short, or a time that the unit is too coarse for.
    return value if value.astype(given.dtype).tobytes() == given.tobytes() else None
