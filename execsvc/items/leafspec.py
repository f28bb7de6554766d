"""`Spec`: what one leaf of an item must be."""

import functools
import operator
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.dtypes import DType, as_dtype, describe_dtype, fresh
from execsvc.items.grammar import MAX_RANK

Shape = tuple[int | None, ...]

_PLAIN_DTYPES: dict[type, tuple[DType, ...]] = {
    bool: (np.dtype("bool"),),
    int: (np.dtype("int64"),),
    float: (np.dtype("float64"),),
    str: (np.dtype("U"), np.dtypes.StringDType()),
    bytes: (np.dtype("S"),),
}


class Spec:
    """The dtype and shape that an array must have.

    `None` in `shape` leaves that dimension free, and `shape=None` allows any shape.
    """

    __slots__ = ("_array_node", "_described", "_dtype", "_shape")

    def __init__(self, dtype: object, shape: Sequence[int | None] | None) -> None:
        # Callers of `reserve` make a Spec for every item, nearly always from a name.
        read = _read_dtype_name if type(dtype) is str else _read_dtype
        self._dtype, self._described, sized = read(dtype)
        self._shape = shape = _as_shape(shape)
        known = sized and shape is not None and None not in shape
        self._array_node = ("array", self._described, shape) if known else None

    @property
    def dtype(self) -> DType:
        return fresh(self._dtype)

    @property
    def shape(self) -> Shape | None:
        return self._shape

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Spec):
            return NotImplemented
        return (self._described, self.shape) == (other._described, other.shape)

    def __hash__(self) -> int:
        return hash((self._described, self.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return (Spec, (self.dtype, self.shape))

    def __repr__(self) -> str:
        if _is_unsized(self.dtype) and self.dtype.isnative:
            dtype = repr(self.dtype.name)
        else:
            dtype = repr(str(self.dtype)) if type(self._described) is str else str(self.dtype)
        return f"Spec({dtype}, {self.shape})"


def _read_dtype(value: object) -> tuple[DType, Any, bool]:
    """Return the dtype, its description, and whether it fixes the size of an element."""
    dtype = fresh(as_dtype(value))
    return dtype, describe_dtype(dtype), dtype.kind != "T" and not _is_unsized(dtype)


_read_dtype_name = functools.lru_cache(maxsize=256)(_read_dtype)


def _is_unsized(dtype: DType) -> bool:
    return not dtype.itemsize and dtype.kind in "SU"


def _as_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    if type(shape) is tuple and len(shape) <= MAX_RANK:
        for size in shape:
            if type(size) is not int or not 0 <= size < 2**63:
                break
        else:
            return shape
    try:
        if isinstance(shape, (str, bytes, dict, set)):
            raise TypeError
        sizes = tuple([_as_size(size) for size in shape])
    except (TypeError, ValueError):
        raise InvalidArgumentError(
            f"{reprlib.repr(shape)} is not a shape; give a tuple of sizes such as (3,) or "
            "(None, 3), with None for a free dimension"
        ) from None
    if len(sizes) > MAX_RANK:
        raise InvalidArgumentError(f"a shape has {len(sizes)} dimensions; the limit is {MAX_RANK}")
    return sizes


def _as_size(size: Any) -> int | None:
    if size is None:
        return None
    if type(size) is bool or not 0 <= (index := operator.index(size)) < 2**63:
        raise ValueError
    return index


def leaf_matches(spec: Spec, part: Any) -> bool:
    """Return whether a part of a layout's tree is what `spec` asks for."""
    if type(part) is type:
        return not spec.shape and spec.dtype in _PLAIN_DTYPES.get(part, ())
    if type(part) is not ArrayType:
        return False
    if _is_unsized(spec.dtype):
        if part.dtype.str[:2] != spec.dtype.str[:2]:  # The byte order and the kind.
            return False
    elif part.dtype != spec.dtype:
        return False
    return spec.shape is None or (
        len(spec.shape) == len(part.shape)
        and all(wanted in (None, size) for wanted, size in zip(spec.shape, part.shape, strict=True))
    )


def array_node(spec: Spec) -> tuple[Any, ...] | None:
    """Return the layout node of the arrays that match, if their size is known."""
    return spec._array_node
