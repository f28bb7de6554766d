"""Many items stacked into one, along a new axis 0."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.arrays import Array, to_torch, wants_torch
from execsvc.items.arraytype import ArrayType
from execsvc.items.dtypes import DType, describe_dtype, fresh
from execsvc.items.grammar import Path, assemble, describe_part, format_path, parse_shape
from execsvc.items.layout import BodyBytes, Layout, Leaf, byte_view, parse_layout
from execsvc.items.padding import check_pad, pad_value
from execsvc.items.trailer import strings_from_values

_NUMBER_TYPES = {
    bool: ArrayType(np.dtype("bool"), ()),
    int: ArrayType(np.dtype("int64"), ()),
    float: ArrayType(np.dtype("float64"), ()),
}
_JOIN_BELOW_BYTES = 4096


class _Group:
    """The items that share a layout."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows: list[int] = []
        self.bodies: list[BodyBytes] = []

    @cached_property
    def values(self) -> list[list[Any]]:
        return [self.layout.read_values(body) for body in self.bodies]

    @cached_property
    def _joined(self) -> bytes:
        if self.layout.value_count:
            return b"".join([byte_view(body)[: self.layout.array_bytes] for body in self.bodies])
        return b"".join(self.bodies)  # type: ignore[arg-type]

    def check(self) -> None:
        if self.layout.length_decides:
            for body in self.bodies:
                self.layout.check(body)
        else:
            _ = self.values

    def plain_values(self, leaf: Leaf) -> list[Any]:
        return [values[leaf.start] for values in self.values]

    def copy_into(self, out: Array, leaf: Leaf) -> None:
        rows = slice(None) if len(self.rows) == len(out) else self.rows
        if leaf.kind == "plain":
            out[rows] = np.array(self.plain_values(leaf), out.dtype)
            return
        dtype, shape = leaf.type
        out = out[(slice(None), *map(slice, shape))]
        if leaf.kind == "strings":
            span = slice(leaf.start, leaf.start + leaf.type.size)
            for row, values in zip(self.rows, self.values, strict=True):
                out[row, ...] = strings_from_values(values[span], leaf.type)
        elif not leaf.type.nbytes:
            out[rows] = np.zeros((), dtype)  # Strings of no width, beside wider ones.
        elif self.layout.array_bytes < _JOIN_BELOW_BYTES:
            # For small rows, a second copy costs less than a loop.
            first: Array = np.ndarray(shape, dtype, self._joined, leaf.start)
            strides = (self.layout.array_bytes, *first.strides)
            out[rows] = np.ndarray(
                (len(self.rows), *shape), dtype, self._joined, leaf.start, strides
            )
        else:
            for row, body in zip(self.rows, self.bodies, strict=True):
                out[row, ...] = np.ndarray(shape, dtype, body, leaf.start)


class _Column:
    """The leaves at one path, one from each group, and what they stack to."""

    def __init__(self, groups: list[_Group], leaves: list[Leaf], path: Path, pad: object) -> None:
        self._sources = list(zip(groups, leaves, strict=True))
        self._count = sum(len(group.rows) for group in groups)
        self._where = format_path("item", path)
        self._ragged = False
        self._pad: Array | None = None
        self.result: ArrayType | None = None
        """None if the leaves become a list."""

        types = [_NUMBER_TYPES.get(leaf.type, leaf.type) for leaf in leaves]
        is_array = [type(leaf_type) is ArrayType for leaf_type in types]
        is_mixed = object in types and all(leaf.kind == "plain" for leaf in leaves)
        if is_mixed or not any(is_array):
            return
        for index, other in enumerate(types):
            if is_array[index] != is_array[0] or (is_array[0] and not _can_stack(types[0], other)):
                raise _mismatch(path, groups, index, leaves[0].type, leaves[index].type)
            if is_array[0] and other.shape != types[0].shape:
                if pad is None:
                    sides = leaves[0].type, leaves[index].type
                    raise _mismatch(path, groups, index, *sides, "pass pad=0 to pad ragged arrays")
                self._ragged = True
        dtype: DType = max((row.dtype for row in types), key=lambda dtype: dtype.itemsize)
        shape = (self._count, *map(max, zip(*(row.shape for row in types), strict=True)))
        self.result = ArrayType(dtype, parse_shape(shape, dtype.itemsize))
        if self._ragged:
            self._pad = pad_value(pad, dtype, self._where)

    def stack(self, as_torch: bool) -> Any:
        if self.result is None:
            return self._list()
        dtype, shape = fresh(self.result.dtype), self.result.shape
        # A struct's holes are not copied, and must not show old memory. np.zeros would widen U0.
        needs_zeros = dtype.itemsize and (self._ragged or dtype.kind in "VT")
        out: Array = np.zeros(shape, dtype) if needs_zeros else np.ndarray(shape, dtype)
        if out.nbytes:
            if self._pad is not None:
                out[...] = self._pad
            try:
                for group, leaf in self._sources:
                    group.copy_into(out, leaf)
            except OverflowError:
                raise InvalidArgumentError(
                    f"{self._where} holds an int too large for int64; send it as numpy.uint64"
                ) from None
        return to_torch(out) if as_torch else out

    def _list(self) -> list[Any]:
        out: list[Any] = [None] * self._count
        for group, leaf in self._sources:
            for row, value in zip(group.rows, group.plain_values(leaf), strict=True):
                out[row] = value
        return out


def _can_stack(first: ArrayType, other: ArrayType) -> bool:
    if len(first.shape) != len(other.shape):
        return False
    if first.dtype.kind in "SU":
        return first.dtype.str[:2] == other.dtype.str[:2]  # The byte order and the kind.
    return first.dtype is other.dtype or bool(
        describe_dtype(first.dtype) == describe_dtype(other.dtype)
    )


def _mismatch(
    path: Path,
    groups: list[_Group],
    index: int,
    first: Any,
    other: Any,
    advice: str = "take them one at a time, or give the queue a spec",
) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"cannot stack {format_path('item', path)}: it is {describe_part(first)} in item 0, "
        f"but {describe_part(other)} in item {groups[index].rows[0]}; {advice}"
    )


def _find_columns(
    groups: list[_Group], parts: list[Any], path: Path
) -> list[tuple[Path, list[Leaf]]]:
    """Line up the groups' trees of leaves, in the first one's order."""
    first = parts[0]
    for index, other in enumerate(parts):
        same = type(other) is type(first) and (
            type(first) is Leaf
            or (other.keys() == first.keys() if type(first) is dict else len(other) == len(first))
        )
        if not same:
            sides = [part.type if type(part) is Leaf else part for part in (first, other)]
            raise _mismatch(path, groups, index, *sides)
    if type(first) is Leaf:
        return [(path, parts)]
    return [
        column
        for key in (first if type(first) is dict else range(len(first)))
        for column in _find_columns(groups, [part[key] for part in parts], (*path, key))
    ]


def _group_by_layout(items: Sequence[tuple[bytes, BodyBytes]]) -> list[_Group]:
    groups: dict[bytes, _Group] = {}
    for row, item in enumerate(items):
        layout, body = item[0], item[1]
        group = groups.get(layout) if type(layout) is bytes else None
        if group is None:
            group = groups[layout] = _Group(parse_layout(layout))
        group.rows.append(row)
        group.bodies.append(body)
    for group in groups.values():
        group.check()
    return list(groups.values())


def stack_items(
    items: Sequence[tuple[bytes, BodyBytes]],
    pad: object = None,
    arrays: str = "numpy",
    check_size: Callable[[int], None] | None = None,
) -> Any:
    """Stack `(layout, body)` pairs into new arrays, and lists for str, bytes and None.

    `check_size` is given the total bytes of those arrays before any is allocated, and may raise.
    """
    check_pad(pad)
    as_torch = wants_torch(arrays)
    if not items:
        raise InvalidArgumentError("there are no items to stack")
    groups = _group_by_layout(items)
    trees = [assemble(group.layout.tree, iter(group.layout.leaves)) for group in groups]
    columns = [
        _Column(groups, leaves, path, pad) for path, leaves in _find_columns(groups, trees, ())
    ]
    if check_size is not None:
        check_size(_total_bytes(columns))
    try:
        stacked = [column.stack(as_torch) for column in columns]
    except MemoryError:  # Padding can make even empty items vast.
        raise ResourceExhaustedError(
            f"there is no memory for the {_total_bytes(columns)} bytes that these {len(items)} "
            "items stack to; take fewer, or items whose shapes are closer"
        ) from None
    return assemble(groups[0].layout.tree, iter(stacked))


def _total_bytes(columns: list[_Column]) -> int:
    return sum(column.result.nbytes for column in columns if column.result is not None)
