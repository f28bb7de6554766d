"""Batches: arrays split into many items' bodies, in one run of bytes."""

import itertools
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array, ByteArray, flat_bytes
from execsvc.items.flatten import Flattener, layout_of, plain_kind, require_array
from execsvc.items.grammar import ALIGNMENT, Refusal, aligned
from execsvc.items.layout import BodyBytes, Layout, byte_view
from execsvc.items.padding import check_pad
from execsvc.items.stacking import stack_items
from execsvc.items.trailer import PLAIN_KINDS, pack_rows, strings_to_values

__all__ = ["MAX_ROWS", "EncodedBatch", "check_pad", "encode_batch", "row_spans", "stack_items"]

MAX_ROWS = 1_000_000

_ROW_SIZE = np.dtype("<u8")
_PLAIN_TYPES = tuple(PLAIN_KINDS)


class EncodedBatch:
    """The bodies of `count` items that share a layout, as a `Body`."""

    def __init__(
        self, layout: Layout, count: int, columns: list[Array], trailers: list[bytes]
    ) -> None:
        self.layout = layout.packed
        self.count = count
        self._parsed = layout
        self._columns = columns
        self._trailers = trailers
        if trailers:
            self._sizes = [layout.array_bytes + len(trailer) for trailer in trailers]
            *self._starts, self.nbytes = _row_starts(self._sizes)
        else:
            self.nbytes = count * aligned(layout.array_bytes)

    def tobytes(self) -> bytes:
        return b"".join(self.buffers())

    def buffers(self) -> list[memoryview]:
        if not self.nbytes:
            return []
        if len(self._columns) == 1 and self._columns[0].nbytes == self.nbytes:
            return [flat_bytes(self._columns[0])]
        staged = np.empty(self.nbytes, np.uint8)
        self.write_into(staged)
        return [staged.data]

    def write_into(self, target: ByteArray) -> None:
        if not self.nbytes:
            return
        layout = self._parsed
        pieces = list(zip(layout.offsets, self._columns, strict=True))
        if self._trailers:
            self._write_sizes_and_trailers(target)
            gaps, step = layout.gaps, ALIGNMENT
            rows: Any = np.array(self._starts) // ALIGNMENT
        else:
            step = aligned(layout.array_bytes)
            gaps, rows = [*layout.gaps, (layout.array_bytes, step)], slice(self.count)
        pieces += [
            (start, np.zeros((1, stop - start), np.uint8)) for start, stop in gaps if stop > start
        ]
        for offset, column in pieces:
            _every_place(target[offset : self.nbytes], step, column)[rows] = column

    def _write_sizes_and_trailers(self, target: ByteArray) -> None:
        view = target.data
        table = np.array(self._sizes, _ROW_SIZE).tobytes()
        view[: self._starts[0]] = table.ljust(self._starts[0], b"\0")
        skip = self._parsed.array_bytes
        spans = itertools.pairwise([*self._starts, self.nbytes])
        for (start, stop), trailer in zip(spans, self._trailers, strict=True):
            view[start + skip : stop] = trailer.ljust(stop - start - skip, b"\0")


def _every_place(target: ByteArray, step: int, column: Array) -> Array:
    """View `target` as a row of `column` at each multiple of `step`, to copy all rows at once."""
    row: Array = np.ndarray(column.shape[1:], column.dtype, target)
    places = (len(target) - row.nbytes) // step + 1
    return np.ndarray((places, *row.shape), row.dtype, target, strides=(step, *row.strides))


def _row_starts(sizes: list[int]) -> list[int]:
    """Return where each row starts behind the size table, and then where the batch ends."""
    table_bytes = aligned(len(sizes) * _ROW_SIZE.itemsize)
    return list(itertools.accumulate(map(aligned, sizes), initial=table_bytes))


class _Splitter(Flattener):
    """Gathers whole columns, while its nodes describe one row. Each of `values` is a column."""

    __slots__ = ("count",)

    def __init__(self) -> None:
        super().__init__()
        self.count: int | None = None

    def sequence(self, part: tuple[Any, ...] | list[Any], depth: int) -> Any:
        if isinstance(part, tuple) or not part or not all(map(_is_plain, part)):
            return super().sequence(part, depth)
        self._count_rows(len(part))
        kinds = set()
        for index, value in enumerate(part):
            try:
                kinds.add(plain_kind(value))
            except Refusal as refusal:
                refusal.prepend(index)
                raise
        self.values.append(part)
        return kinds.pop() if len(kinds) == 1 else "any"

    def leaf(self, part: Any) -> Any:
        is_scalar = _is_plain(part) or isinstance(part, np.generic)
        if is_scalar or not (array := require_array(part)).ndim:
            what = f"a single {type(part).__name__}" if is_scalar else "a 0-d array"
            raise Refusal(
                f"{what} has no axis 0 to split; give an array, or a list of plain values, "
                "with one entry for each row"
            )
        self._count_rows(len(array))
        return ("array", self.add_array(array), array.shape[1:])

    def add_strings(self, array: Array) -> None:
        if array.size:
            values, width = strings_to_values(array), array.size // len(array)
            self.values += [values[position::width] for position in range(width)]

    def _count_rows(self, count: int) -> None:
        if count > MAX_ROWS:
            raise Refusal(f"has {count} rows, and the limit is {MAX_ROWS}; send several batches")
        if self.count not in (None, count):
            raise Refusal(f"has {count} rows, but what comes before it has {self.count}")
        self.count = count


def _is_plain(value: object) -> bool:
    return isinstance(value, _PLAIN_TYPES) and not isinstance(value, np.generic)


def encode_batch(batch: object) -> EncodedBatch:
    """Split each array along axis 0, and each list of plain values, into one item for each row."""
    parts = _Splitter()
    try:
        node = parts.walk(batch)
    except Refusal as refusal:
        raise refusal.to_error("batch") from None
    return EncodedBatch(layout_of(node), parts.count or 0, parts.arrays, pack_rows(parts.values))


def row_spans(layout: Layout, body: BodyBytes, count: int) -> list[tuple[int, int]]:
    """Check an untrusted batch, and return the start and length of each row's body."""
    if type(count) is not int or not 0 <= count <= MAX_ROWS:
        raise InvalidArgumentError(f"a batch has from 0 to {MAX_ROWS} rows, not {count!r}")
    view = byte_view(body)
    if layout.fixed_bytes is not None:
        step = aligned(layout.fixed_bytes)
        _check_length(len(view), count * step, count)
        spans = [(row * step, layout.fixed_bytes) for row in range(count)]
    else:
        if len(view) < count * _ROW_SIZE.itemsize:
            raise InvalidArgumentError(f"a batch of {len(view)} bytes cannot hold {count} rows")
        sizes: list[int] = np.frombuffer(view, _ROW_SIZE, count).tolist()
        *starts, end = _row_starts(sizes)
        _check_length(len(view), end, count)
        spans = list(zip(starts, sizes, strict=True))
    if not layout.length_decides:
        for row, (start, nbytes) in enumerate(spans):
            try:
                layout.check(view[start : start + nbytes])
            except InvalidArgumentError as error:
                raise InvalidArgumentError(f"row {row} of a batch: {error}") from None
    return spans


def _check_length(length: int, needed: int, count: int) -> None:
    if length != needed:
        raise InvalidArgumentError(f"a batch has {length} bytes, but {count} rows need {needed}")
