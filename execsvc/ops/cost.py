"""Whether sizes alone prove a kernel quick enough to run on an event loop.

The figures are nanoseconds, and lean high: a wrong "no" costs one hand-over to a thread, while a
wrong "yes" stalls every client.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.items.arraytype import ArrayType

# For each element of a dtype that the processor handles natively.
SIMPLE = 3
MODERATE = 16
TRANSCENDENTAL = 40
SORTING = 100

CHEAP_NANOSECONDS = 50_000
_PER_ARRAY = 2_000


def extent(shape: Sequence[int]) -> int:
    """Count the elements, taking an empty axis as 1: NumPy may still loop over the others."""
    return math.prod(length or 1 for length in shape)


def estimate(cost: int, work: int | None, arrays: Sequence[ArrayType]) -> float:
    """Judge a kernel by its op's cost, its rule's count of work, and its inputs and outputs."""
    if any(array.dtype.kind == "T" for array in arrays):
        return math.inf  # The shape says nothing of the length of these strings.
    if work is None:
        work = max(extent(array.shape) for array in arrays)
    slowdown = max(_slowdown(array.dtype) for array in arrays)
    return work * cost * slowdown + len(arrays) * _PER_ARRAY


def _slowdown(dtype: np.dtype[Any]) -> int:
    if dtype.char in "gG":
        return 40
    if dtype.kind in "biu" or dtype.char in "fd":
        return 1 if dtype.isnative else 2
    if dtype.kind in "SU" or dtype.type is np.void:
        # Casts of strings and records go through Python objects, element by element.
        return 300 * (1 + len(dtype.names or ())) + dtype.itemsize
    return 8  # Half precision is emulated; complex numbers and times take several steps.
