"""Which calls NumPy would run without ever giving up the GIL, and how to cut them up.

Such a call freezes the daemon's event loop even from a worker thread. Rules decide this, not
kernels, because plans are cached: a call that needs no slices pays nothing for the question.

Each function returns a `Prediction.slice_size`, which is 0 if one plain call will do.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

GIL_THRESHOLD = 500
"""NumPy keeps the GIL if its outer loop has at most this many turns, however long each takes."""

MAX_SORTED_FIELDS = 32_768
"""Records times fields. NumPy compares records under the GIL, and a sort has no slices."""

_SLICE_NANOSECONDS = 8_000_000
# Printing or parsing one number, which goes through a Python object.
_NANOSECONDS_PER_VALUE = 1_000
_SLICE_BYTES = 2**22


def if_larger(size: int, slice_size: int) -> int:
    return slice_size if size > slice_size else 0


def count_fields(dtype: np.dtype[Any]) -> int:
    """Count the values in one element, through nested records and subarrays."""
    if dtype.subdtype is not None:
        return math.prod(dtype.shape) * count_fields(dtype.base)
    return 1 if dtype.names is None else sum(count_fields(dtype[name]) for name in dtype.names)


def for_values(size: int, *dtypes: np.dtype[Any]) -> int:
    """Slice work that takes each value through a Python object."""
    each = max(_NANOSECONDS_PER_VALUE * count_fields(dtype) + dtype.itemsize for dtype in dtypes)
    return if_larger(size, _SLICE_NANOSECONDS // max(each, 1) or 1)


def for_text(size: int, *dtypes: np.dtype[Any]) -> int:
    """Slice work on fixed-width text, which NumPy does not even copy without the GIL."""
    width = max((dtype.itemsize for dtype in dtypes if dtype.kind in "SU"), default=0)
    return if_larger(size, _SLICE_BYTES // width or 1) if width else 0


def for_casts(size: int, casts: Sequence[tuple[np.dtype[Any], np.dtype[Any]]]) -> int:
    """Slice work that makes these casts, each a source and a target, if any involves text."""
    slow = [dtype for cast in casts if _converts_text(*cast) for dtype in cast]
    if slow:
        return for_values(size, *slow)
    return for_text(size, *(dtype for cast in casts for dtype in cast))


def require_brief_casts(size: int, source: np.dtype[Any], target: np.dtype[Any]) -> None:
    """Refuse a long cast of text in an op that has no slices."""
    if _converts_text(source, target) and for_values(size, source, target):
        raise TypeError(f"converting so many values to {target} would stall; use `astype` first")


def _converts_text(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    source, target = source.base, target.base
    if source.names and target.names:
        pairs = zip(source.names, target.names, strict=False)
        return any(_converts_text(source[old], target[new]) for old, new in pairs)
    return source.kind != target.kind and (source.kind in "SUT" or target.kind in "SUT")
