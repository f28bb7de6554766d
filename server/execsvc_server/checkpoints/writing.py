"""What the formats share when they write: arrays as pieces, so that none is copied whole."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from execsvc.items.arrays import Array, as_raw, flat_bytes
from execsvc.items.arraytype import ArrayType
from execsvc_server.memory.budget import Budget, Charge

Write = Callable[[bytes | memoryview], object]

_PIECE_BYTES = 2 * 2**20


class Tensor(NamedTuple):
    type: ArrayType
    fetch: Callable[[], Array]
    """Called only in its turn, since it may copy the array off a device."""


class Draft(NamedTuple):
    """What is to be saved, and how."""

    tensors: Mapping[str, Tensor]
    metadata: Mapping[str, str] | None
    compress: bool
    budget: Budget


def write_elements(write: Write, array: Array, budget: Budget, swap: bool = False) -> None:
    """Write them in C order, and with `swap` in the other byte order."""
    if not array.nbytes:
        return
    copies = swap + (not array.flags.c_contiguous)
    piece_bytes = min(array.nbytes, max(_PIECE_BYTES, array.itemsize))
    room = Charge(budget, copies * piece_bytes, "saving the checkpoint")
    for piece in _pieces(array):
        write(flat_bytes(as_raw(piece.byteswap() if swap else piece)))
    del room


def _pieces(array: Array) -> Iterator[Array]:
    if array.nbytes <= _PIECE_BYTES or array.size == 1:
        yield array
    elif rows := _PIECE_BYTES // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
    else:
        for row in range(len(array)):
            yield from _pieces(array[row, ...])
