"""A parsed layout: an item's structure, and where each leaf lies in its body."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from execsvc.errors import Error, InvalidArgumentError
from execsvc.items.arrays import ByteArray
from execsvc.items.arraytype import ArrayType
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc.items.grammar import (
    aligned,
    depth_of,
    pack_description,
    parse_shape,
    parse_tree,
    unknown_node,
    unpack_description,
)
from execsvc.items.trailer import PLAIN_KINDS, unpack_values

BodyBytes = bytes | bytearray | memoryview | ByteArray

_PLAIN_TYPES = {kind: plain for plain, kind in PLAIN_KINDS.items()} | {"any": object}


@dataclass(slots=True)
class Leaf:
    """One leaf of a layout. Never changed once the layout is parsed."""

    kind: str
    """Either "array" or "scalar", among the bytes, or "strings" or "plain", among the values."""

    type: Any
    """An ArrayType, or a plain leaf's Python type."""

    start: int
    """The offset of its bytes, or the index of its first value."""


class Layout:
    """A validated layout. Get one from `parse_layout`, and treat it as read-only."""

    __slots__ = (
        "_text_scalars",
        "_value_leaves",
        "array_bytes",
        "bare",
        "depth",
        "fixed_bytes",
        "gaps",
        "leaves",
        "named",
        "numbers",
        "offsets",
        "packed",
        "tree",
        "value_count",
    )

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.leaves: list[Leaf] = []
        self.offsets: list[int] = []
        """Where each array that has any bytes starts."""
        self.gaps: list[tuple[int, int]] = []
        """The start and stop of each run of padding."""
        self.array_bytes = 0
        """Where the arrays end, and the values begin."""
        self.value_count = 0
        self._value_leaves: list[Leaf] = []
        self._text_scalars: list[Leaf] = []

        node = unpack_description(packed, "layout")
        try:
            self.tree: Any = parse_tree(node, self._add_leaf)
            """The containers, around ArrayTypes and Python types (`object` for any plain value)."""
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"malformed layout: {error}") from None
        if self.array_bytes >= 2**63:
            raise InvalidArgumentError("malformed layout: its arrays take over 2**63 bytes")

        self.depth = depth_of(self.tree)
        """What `max_nesting` bounds."""
        self.fixed_bytes: int | None = None if self.value_count else self.array_bytes
        """The length of every body, unless it ends with values."""
        self.bare: ArrayType | None = None
        """Set if the item is one array that a body can be viewed as, with nothing more to do."""
        is_array = type(self.tree) is ArrayType and self.leaves[0].kind == "array"
        if is_array and self.tree.dtype.names is None:
            self.bare = self.tree
        self.named: list[tuple[str, Any, Any, int]] | None = None
        """If the item is a dict of such arrays, each one's key, shape, dtype and start."""
        if (
            type(self.tree) is dict
            and all(type(part) is ArrayType for part in self.tree.values())
            and all(leaf.kind == "array" and leaf.type.dtype.names is None for leaf in self.leaves)
        ):
            self.named = [
                (key, leaf.type.shape, leaf.type.dtype, leaf.start)
                for key, leaf in zip(self.tree, self.leaves, strict=True)
            ]
        self.numbers = self.named
        """The same, unless any of them holds something other than numbers."""
        if any(dtype.kind not in "biufc" for _, _, dtype, _ in self.named or ()):
            self.numbers = None

    def _add_leaf(self, node: Any) -> Any:
        match node:
            case str() if node in _PLAIN_TYPES:
                leaf = self._place_values("plain", _PLAIN_TYPES[node], 1)
            case ("array", described, shape):
                dtype = parse_dtype(described)
                array_type = ArrayType(dtype, parse_shape(shape, dtype.itemsize))
                if dtype.kind == "T":
                    leaf = self._place_values("strings", array_type, array_type.size)
                else:
                    leaf = self._place_bytes("array", array_type)
            case ("scalar", described) if (dtype := parse_dtype(described)).kind != "T":
                leaf = self._place_bytes("scalar", ArrayType(dtype, ()))
                if dtype.kind == "U":
                    self._text_scalars.append(leaf)
            case _:
                raise unknown_node(node)
        self.leaves.append(leaf)
        return leaf.type

    def _place_values(self, kind: str, leaf_type: Any, count: int) -> Leaf:
        leaf = Leaf(kind, leaf_type, self.value_count)
        self.value_count += count
        self._value_leaves.append(leaf)
        return leaf

    def _place_bytes(self, kind: str, array_type: ArrayType) -> Leaf:
        nbytes = array_type.nbytes
        if not nbytes:
            return Leaf(kind, array_type, 0)
        start = aligned(self.array_bytes)
        if start != self.array_bytes:
            self.gaps.append((self.array_bytes, start))
        self.offsets.append(start)
        self.array_bytes = start + nbytes
        return Leaf(kind, array_type, start)

    @property
    def length_decides(self) -> bool:
        """Whether every body of the right length is valid."""
        return not (self.value_count or self._text_scalars)

    def check(self, body: BodyBytes) -> None:
        """Raise InvalidArgumentError unless `body` can be decoded. Reads no array's data."""
        if len(body) != self.fixed_bytes or self._text_scalars:
            self.read_values(body)

    def read_values(self, body: BodyBytes) -> list[Any]:
        """Check `body`, and return the values at its end."""
        length, start = len(body), self.array_bytes
        fits = length > start if self.value_count else length == start
        if not fits:
            needed = f"more than {start}" if self.value_count else start
            raise InvalidArgumentError(f"a body has {length} bytes, but its layout needs {needed}")
        for leaf in self._text_scalars:
            _check_code_points(leaf, body)
        if not self.value_count:
            return []
        values = unpack_values(byte_view(body)[start:], self.value_count)
        for leaf in self._value_leaves:
            if leaf.kind != "plain" or type(values[leaf.start]) is not leaf.type:
                _check_value_types(leaf, values)
        return values


def byte_view(body: BodyBytes) -> memoryview:
    return body.data if isinstance(body, np.ndarray) else memoryview(body)


def _check_value_types(leaf: Leaf, values: list[Any]) -> None:
    count = 1
    allowed: set[type]
    if leaf.kind == "strings":
        count = leaf.type.size
        allowed = {str, type(None)} if hasattr(leaf.type.dtype, "na_object") else {str}
    else:
        allowed = set(PLAIN_KINDS) if leaf.type is object else {leaf.type}
    if wrong := set(map(type, values[leaf.start : leaf.start + count])) - allowed:
        expected = " or ".join(sorted(PLAIN_KINDS[plain] for plain in allowed))
        raise InvalidArgumentError(
            f"malformed values in a body: expected {expected} at index {leaf.start}, "
            f"got {wrong.pop().__name__}"
        )


def _check_code_points(leaf: Leaf, body: BodyBytes) -> None:
    """A text scalar becomes a Python str, which cannot hold just any four bytes."""
    dtype = leaf.type.dtype
    points = np.frombuffer(byte_view(body), dtype.str[0] + "u4", dtype.itemsize // 4, leaf.start)
    if points.max(initial=0) > sys.maxunicode:
        raise InvalidArgumentError("a str_ scalar in a body is not Unicode")


_layouts: BoundedCache[bytes, Layout] = BoundedCache()


def parse_layout(packed: bytes) -> Layout:
    """Return the layout that the untrusted bytes describe."""
    layout = _layouts.get(packed) if type(packed) is bytes else None
    if layout is None:
        layout = Layout(packed)
        _layouts.put(packed, layout, len(packed))
    return layout


def pack_array_type(kind: ArrayType) -> bytes:
    """Return the layout of one array of this type."""
    return pack_description(("array", describe_dtype(kind.dtype), kind.shape), "layout")


def bare_type(packed: bytes) -> ArrayType | None:
    """For decoding in bulk. What is wrong with a layout is left to whoever asks for its item."""
    try:
        return parse_layout(packed).bare
    except Error:
        return None
