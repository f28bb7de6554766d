"""NumPy's .npy format, without pickle. NumPy's own reader takes memory on a header's word."""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.arraytype import ArrayType
from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc_server.checkpoints.reading import Damaged, Entry, Source, checked_type
from execsvc_server.checkpoints.writing import Draft, Write, write_elements

MAGIC = b"\x93NUMPY"
ONLY = ""
"""The name under which a file's one array is listed."""

_MAX_HEADER_BYTES = 2**16 - 1
_HEADER_ALIGNMENT = 64
_VERSIONS = {b"\1\0": (2, "latin1"), b"\2\0": (4, "latin1"), b"\3\0": (4, "utf-8")}
"""How many bytes give the length of the header, and its encoding."""


class Npy:
    def __init__(self, source: Source) -> None:
        self.entries = {ONLY: read_header(source.read, source.size)}
        self.metadata: Mapping[str, str] = {}
        self._source = source

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        return self._source.read_arrays({name: self.entries[name] for name in names})


def read_header(read: Callable[[int, int], bytes], size: int) -> Entry:
    """`read` takes an offset and a count, and is asked for consecutive bytes."""
    start = read(0, len(MAGIC) + 2)
    if not start.startswith(MAGIC) or start[-2:] not in _VERSIONS:
        raise Damaged("it does not begin as an .npy file of version 1, 2 or 3 does")
    width, encoding = _VERSIONS[start[-2:]]
    length = int.from_bytes(read(len(start), width), "little")
    if length > _MAX_HEADER_BYTES:
        raise Damaged(f"its header claims {length} bytes, and the most is {_MAX_HEADER_BYTES}")
    kind, fortran_order = _parse(read(len(start) + width, length), encoding)
    offset = len(start) + width + length
    if (end := offset + kind.nbytes) != size:
        fault = "it is truncated" if end > size else "it has bytes to spare"
        raise Damaged(f"{fault}: its header describes {end} bytes, of {size}")
    return Entry(kind, offset, fortran_order)


def _parse(header: bytes, encoding: str) -> tuple[ArrayType, bool]:
    try:
        fields = ast.literal_eval(header.decode(encoding))
    except (ValueError, TypeError, SyntaxError, ArithmeticError, RecursionError, MemoryError):
        raise Damaged("its header is no Python literal") from None
    match fields:
        case {"descr": descr, "fortran_order": bool(order), "shape": shape} if len(fields) == 3:
            return checked_type(_dtype_of(descr), shape), order
    raise Damaged("its header needs exactly descr, fortran_order and shape")


def _dtype_of(descr: Any) -> np.dtype[Any]:
    try:
        dtype = npy_format.descr_to_dtype(descr)
        if dtype.hasobject:
            raise Damaged(
                "it holds pickled Python objects, which are never loaded; "
                "save numbers or fixed-width strings instead"
            )
        return parse_dtype(describe_dtype(dtype))  # Only what can be sent to a client.
    except (ValueError, TypeError, SyntaxError, LookupError, OverflowError, RecursionError):
        raise Damaged("its header's descr is no dtype that an array may have") from None


def dtype_after_saving(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """None if no equal dtype comes back: NumPy saves bfloat16 as raw bytes, without a word."""
    if dtype.hasobject:
        return None
    try:
        loaded = npy_format.descr_to_dtype(_descr_of(dtype))
    except (TypeError, ValueError):
        return None
    return loaded if loaded == dtype else None


def _descr_of(dtype: np.dtype[Any]) -> Any:
    return dtype.str if dtype.names is None else dtype.descr


def header_of(kind: ArrayType) -> bytes:
    if dtype_after_saving(kind.dtype) is None:
        raise InvalidArgumentError(
            f"NumPy's formats have no name for the dtype {kind.dtype}; "
            "convert it, or save bfloat16 and float8 to .safetensors"
        )
    text = repr({"descr": _descr_of(kind.dtype), "fortran_order": False, "shape": kind.shape})
    version = b"\1\0" if text.isascii() else b"\3\0"
    width, encoding = _VERSIONS[version]
    header = text.encode(encoding)
    header += b" " * (-(len(MAGIC + version) + width + len(header) + 1) % _HEADER_ALIGNMENT) + b"\n"
    if len(header) > _MAX_HEADER_BYTES:
        raise InvalidArgumentError(f"a dtype takes more than {_MAX_HEADER_BYTES} bytes to describe")
    return MAGIC + version + len(header).to_bytes(width, "little") + header


def write_npy(write: Write, draft: Draft) -> None:
    kind, fetch = draft.tensors[ONLY]
    write(header_of(kind))
    write_elements(write, fetch(), draft.budget)
