"""What the formats share when they read: a file, the arrays it lists, and memory for them."""

import mmap
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.arraytype import ArrayType
from execsvc.items.grammar import parse_shape
from execsvc_server.memory.budget import Budget, Charge

MAX_ARRAYS = 100_000
MAX_HEADER_BYTES = 16 * 2**20

_ALIGNMENT = 64  # What XLA asks of memory that it is to share.
_OVERHEAD_BYTES = 512  # The padding and Python's objects, which even an empty array has.
_NUMPY_HUGE_PAGE_BYTES = 4 * 2**20
_PIECE_BYTES = 8 * 2**20
_TWO_THREADS_BYTES = 32 * 2**20
_OBJECT_BYTES_PER_HEADER_BYTE = 16


class Damaged(Exception):
    """Why a file is not what its name says. The node adds the path."""


class Entry(NamedTuple):
    """An array that a file lists."""

    type: ArrayType
    offset: int
    fortran_order: bool = False


class Source:
    """An open file, and the budget of whoever reads it."""

    def __init__(
        self,
        size: int,
        read_at: Callable[[int, memoryview], int],
        budget: Budget,
        is_local: bool = False,
    ) -> None:
        self.size = size
        self._read_at = read_at
        self._budget = budget
        self._is_local = is_local
        self._header_room: list[Charge] = []

    def read(self, offset: int, count: int) -> bytes:
        if not 0 <= offset <= self.size - count:
            raise Damaged(f"it has {self.size} bytes, and should have {count} from byte {offset}")
        data = bytearray(count)
        self._fill(offset, memoryview(data))
        return bytes(data)

    def make_room_for_header(self, nbytes: int) -> None:
        if nbytes > MAX_HEADER_BYTES:
            raise Damaged(f"its header claims {nbytes} bytes, and the most is {MAX_HEADER_BYTES}")
        room = nbytes * _OBJECT_BYTES_PER_HEADER_BYTE
        self._header_room.append(Charge(self._budget, room, "the header of a checkpoint"))

    def allocate(self, entries: Mapping[str, Entry]) -> dict[str, Array]:
        """Return bytes for each, charged on their own so that they are given back on their own."""
        what = "loading the checkpoint"
        total = sum(each.type.nbytes + _OVERHEAD_BYTES for each in entries.values())
        if not self._budget.has_room(total):
            raise self._budget.refusal(total, what)
        return {name: self._aligned(each.type.nbytes, what) for name, each in entries.items()}

    def read_arrays(self, entries: Mapping[str, Entry]) -> dict[str, Array]:
        """For arrays that lie in the file as they will in memory."""
        blocks = self.allocate(entries)
        pieces = deque(
            (entries[name].offset + start, block.data[start : start + _PIECE_BYTES])
            for name, block in sorted(blocks.items(), key=lambda pair: entries[pair[0]].offset)
            for start in range(0, len(block), _PIECE_BYTES)
        )
        if self._is_local and sum(map(len, blocks.values())) >= _TWO_THREADS_BYTES:
            with ThreadPoolExecutor(1) as pool:
                helper = pool.submit(self._fill_all, pieces)
                self._fill_all(pieces)
                helper.result()
        else:
            self._fill_all(pieces)
        return {name: as_entry(block, entries[name]) for name, block in blocks.items()}

    def _aligned(self, nbytes: int, what: str) -> Array:
        charge = Charge(self._budget, nbytes + _OVERHEAD_BYTES, what)
        memory = _untouched(nbytes + _ALIGNMENT)
        weakref.finalize(memory, id, charge)  # Every view, however it is made, keeps this alive.
        block = np.frombuffer(memory, np.uint8)
        start = -block.ctypes.data % _ALIGNMENT
        return block[start : start + nbytes]

    def _fill_all(self, pieces: deque[tuple[int, memoryview]]) -> None:
        try:
            while (piece := _take(pieces)) is not None:
                self._fill(*piece)
        finally:
            pieces.clear()  # A failure stops the other thread too.

    def _fill(self, offset: int, view: memoryview) -> None:
        while view:
            if not (count := self._read_at(offset, view)):
                raise Damaged(f"it was cut short, to {offset} bytes or fewer, while it was read")
            offset, view = offset + count, view[count:]


class Contents(Protocol):
    """A file whose header has been checked."""

    @property
    def entries(self) -> Mapping[str, Entry]: ...

    @property
    def metadata(self) -> Mapping[str, str]: ...

    def read(self, names: Sequence[str]) -> dict[str, Array]: ...


def checked_type(dtype: np.dtype[np.generic], shape: object) -> ArrayType:
    try:
        return ArrayType(dtype, parse_shape(shape, dtype.itemsize))
    except InvalidArgumentError as error:
        raise Damaged(str(error)) from None


def check_array_count(count: int) -> None:
    if count > MAX_ARRAYS:
        raise Damaged(f"it lists more than {MAX_ARRAYS} arrays")


def as_entry(block: Array, entry: Entry) -> Array:
    dtype, shape = entry.type
    return np.ndarray(shape, dtype, block, order="F" if entry.fortran_order else "C")


def _untouched(nbytes: int) -> Any:
    if nbytes < _NUMPY_HUGE_PAGE_BYTES:
        return np.empty(nbytes, np.uint8)
    # NumPy would ask for huge pages, whose first touch halved a load's speed in a virtual machine.
    return mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)


def _take(pieces: deque[tuple[int, memoryview]]) -> tuple[int, memoryview] | None:
    try:
        return pieces.popleft()
    except IndexError:
        return None
