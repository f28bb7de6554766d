"""Write a body's parts into memory, and view memory as an item."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.items.arrays import Array, ByteArray, to_torch
from execsvc.items.dtypes import fresh
from execsvc.items.grammar import ALIGNMENT, assemble
from execsvc.items.layout import Layout
from execsvc.items.trailer import strings_from_values

ZEROS = bytes(ALIGNMENT)


def write_body(
    layout: Layout, offsets: list[int], arrays: Sequence[Array], trailer: bytes, target: ByteArray
) -> None:
    for index, array in enumerate(arrays):
        np.ndarray(array.shape, array.dtype, target, offsets[index])[...] = array
    if layout.gaps or trailer:
        view = target.data
        for start, stop in layout.gaps:
            view[start:stop] = ZEROS[: stop - start]
        view[layout.array_bytes : layout.array_bytes + len(trailer)] = trailer


def pinned(body: ByteArray) -> ByteArray:
    """Return the same memory, such that views of it keep the object `body` alive."""
    # A view of a slice refers to the sliced array and lets the slice die, which would free its
    # shared-memory slot. NumPy does not look through a memoryview in that way.
    return np.frombuffer(body.data, np.uint8) if isinstance(body.base, np.ndarray) else body


def view_item(layout: Layout, memory: Any, values: list[Any], as_torch: bool) -> Any:
    leaves = []
    for leaf in layout.leaves:
        kind = leaf.kind
        if kind == "plain":
            leaves.append(values[leaf.start])
            continue
        if kind == "strings":
            array = strings_from_values(values[leaf.start : leaf.start + leaf.type.size], leaf.type)
        else:
            dtype, shape = leaf.type
            array = np.ndarray(
                shape, dtype if dtype.names is None else fresh(dtype), memory, leaf.start
            )
        if kind == "scalar":
            # A struct's scalar is a view, and would hold on to the whole body.
            leaves.append(array[()] if array.dtype.names is None else array.copy()[()])
        else:
            leaves.append(to_torch(array) if as_torch else array)
    return assemble(layout.tree, iter(leaves))
