"""The standard's dtypes, and the questions about them that need no daemon."""

from typing import Any, NamedTuple

import numpy as np

from execsvc.devices import CPU
from execsvc.errors import InvalidArgumentError
from execsvc.items.dtypes import DType, as_dtype, is_ml_dtype
from execsvc.ops.attributes import MAX_DIMENSIONS
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.placement import check_device

_NAMES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
"""
STANDARD_DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _NAMES.split()}

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(given: Any) -> DType:
    return given.dtype if isinstance(given, BaseHandle | np.ndarray) else as_dtype(given)


def _limits(which: str, given: Any) -> Any:
    dtype = _dtype_of(given)
    library: Any = np
    if is_ml_dtype(dtype):
        import ml_dtypes

        library = ml_dtypes
    try:
        return getattr(library, which)(dtype)
    except ValueError:
        raise InvalidArgumentError(f"{which} is not defined for {dtype}") from None


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's."""
    info = _limits("finfo", type)
    numbers = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo._make((info.bits, *numbers, info.dtype))


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's."""
    info = _limits("iinfo", type)
    return IntegerInfo(info.bits, int(info.max), int(info.min), info.dtype)


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether a dtype, or an array's, promotes to `to`."""
    return bool(np.can_cast(_dtype_of(from_), as_dtype(to)))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that these arrays, dtypes and Python scalars promote to."""
    given = [
        each if isinstance(each, int | float | complex) else _dtype_of(each)
        for each in arrays_and_dtypes
    ]
    try:
        return np.result_type(*given)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"result_type: {error}") from None


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is of a kind such as "integral", is a given dtype, or is any in a tuple."""
    dtype = as_dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return bool(dtype == as_dtype(kind))
    if kind not in _KINDS:
        raise InvalidArgumentError(f"there is no kind {kind!r:.60}; they are {list(_KINDS)}")
    if is_ml_dtype(dtype):
        letter = "c" if "complex" in dtype.name else "f" if "float" in dtype.name else dtype.name[0]
        return letter in _KINDS[kind]
    return dtype.kind in _KINDS[kind]


class Info:
    """The standard's inspection API."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def capabilities(self) -> dict[str, Any]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> str:
        return str(self._stream.device or CPU)

    def devices(self) -> tuple[str, ...]:
        """The CPU devices, and the stream's own. `svc.devices()` lists accelerators too."""
        listed = (self._stream._link.facts or {}).get("devices", (CPU,))
        return tuple(dict.fromkeys([*listed, self.default_device()]))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        check_device(device or CPU, self._stream._link)
        return {
            "real floating": np.dtype(float),
            "complex floating": np.dtype(complex),
            "integral": np.dtype(int),
            "indexing": np.dtype(np.intp),
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        check_device(device or CPU, self._stream._link)
        return {
            name: dtype
            for name, dtype in STANDARD_DTYPES.items()
            if kind is None or isdtype(dtype, kind)
        }
