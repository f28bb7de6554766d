"""An item to and from its layout and body."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array, ByteArray, flat_bytes, to_torch, wants_torch
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import SIMPLE_KINDS, DType, fresh
from execsvc.items.flatten import Flattener, Walker, layout_of
from execsvc.items.grammar import ALIGNMENT, Refusal, assemble
from execsvc.items.layout import BodyBytes, Layout, parse_layout
from execsvc.items.spec import Spec
from execsvc.items.trailer import pack_values, strings_from_values

_ZEROS = bytes(ALIGNMENT)
_SMALL_BYTES = 4096


class Body(Protocol):
    """Bytes to send, which still lie in the caller's arrays: send them before those change."""

    @property
    def layout(self) -> bytes: ...

    @property
    def nbytes(self) -> int: ...

    def tobytes(self) -> bytes: ...

    def write_into(self, target: ByteArray) -> None:
        """Fill `target`, which has exactly `nbytes` bytes."""

    def buffers(self) -> list[memoryview]:
        """Return flat views of bytes that concatenate to the body."""


class Encoded:
    """One item, as a `Body`."""

    __slots__ = ("_arrays", "_parsed", "_trailer", "layout", "nbytes")

    def __init__(self, layout: Layout, arrays: Sequence[Array], trailer: bytes) -> None:
        self.layout = layout.packed
        self.nbytes = layout.array_bytes + len(trailer)
        self._parsed = layout
        self._arrays = arrays
        self._trailer = trailer

    def tobytes(self) -> bytes:
        if self.nbytes > _SMALL_BYTES:
            # An array's own tobytes() would add a copy here, and is slow on large strided arrays.
            return b"".join(self.buffers())
        if len(self._arrays) == 1:
            return self._arrays[0].tobytes() + self._trailer
        body = b""
        for array in self._arrays:
            body += _ZEROS[: -len(body) % ALIGNMENT] + array.tobytes()
        return body + self._trailer

    def write_into(self, target: ByteArray) -> None:
        _write(self._parsed, self._parsed.offsets, self._arrays, self._trailer, target)

    def buffers(self) -> list[memoryview]:
        views = []
        padding = 0
        for array in self._arrays:
            if padding:
                views.append(memoryview(_ZEROS[:padding]))
            views.append(flat_bytes(array))
            padding = -array.nbytes % ALIGNMENT
        if self._trailer:
            views.append(memoryview(self._trailer))
        return views


def _write(
    layout: Layout, offsets: list[int], arrays: Sequence[Array], trailer: bytes, target: ByteArray
) -> None:
    for index, array in enumerate(arrays):
        np.ndarray(array.shape, array.dtype, target, offsets[index])[...] = array
    if layout.gaps or trailer:
        view = target.data
        for start, stop in layout.gaps:
            view[start:stop] = _ZEROS[: stop - start]
        view[layout.array_bytes : layout.array_bytes + len(trailer)] = trailer


_bare_layouts: BoundedCache[tuple[DType, tuple[int, ...]], Layout] = BoundedCache()


def encode(item: object) -> Encoded:
    """Describe `item`, copying none of its arrays."""
    if type(item) is np.ndarray and item.dtype.kind in SIMPLE_KINDS:
        key = (item.dtype, item.shape)
        layout = _bare_layouts.get(key)
        if layout is not None:
            return Encoded(layout, (item,), b"")
        encoded = _encode_any(item)
        if encoded.nbytes and item.dtype.names is None:
            _bare_layouts.put(key, parse_layout(encoded.layout), len(encoded.layout))
        return encoded
    return _encode_any(item)


def _encode_any(item: object) -> Encoded:
    parts = Flattener()
    try:
        node = parts.walk(item)
    except Refusal as refusal:
        raise refusal.to_error("item") from None
    return Encoded(
        layout_of(node), parts.arrays, pack_values(parts.values) if parts.values else b""
    )


def decode(layout: bytes, body: BodyBytes, arrays: str = "numpy") -> Any:
    """Return the item.

    If `body` is an ndarray, which must be aligned, the item's arrays view it and keep it alive.
    Anything else is copied once, so that they are writable and aligned.
    """
    parsed = parse_layout(layout)
    bare = parsed.bare
    if bare is not None and arrays == "numpy" and len(body) == parsed.fixed_bytes:
        memory = _pinned(body) if isinstance(body, np.ndarray) else bytearray(body)
        return np.ndarray(bare.shape, bare.dtype, memory)
    as_torch = wants_torch(arrays)
    values = parsed.read_values(body)
    if isinstance(body, np.ndarray):
        return _build(parsed, _pinned(body), values, as_torch)
    return _build(parsed, bytearray(memoryview(body)[: parsed.array_bytes]), values, as_torch)


def _pinned(body: ByteArray) -> ByteArray:
    """Return the same memory, such that views of it keep the object `body` alive."""
    # A view of a slice refers to the sliced array and lets the slice die, which would free its
    # shared-memory slot. NumPy does not look through a memoryview in that way.
    return np.frombuffer(body.data, np.uint8) if isinstance(body.base, np.ndarray) else body


def _build(layout: Layout, memory: Any, values: list[Any], as_torch: bool) -> Any:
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


class Reservation:
    """The plan of an item whose arrays its writer fills in place."""

    __slots__ = ("_extra", "_parsed", "_trailer", "layout", "nbytes")

    def __init__(self, layout: Layout, extra: Flattener) -> None:
        self._parsed = layout
        self._extra = extra
        self._trailer = pack_values(extra.values) if extra.values else b""
        self.layout = layout.packed
        self.nbytes = layout.array_bytes + len(self._trailer)

    def open(self, target: ByteArray) -> Any:
        """Write all but the reserved arrays, and return the item as views of `target`."""
        layout, arrays = self._parsed, self._extra.arrays
        if layout.bare is not None:
            return np.ndarray(layout.bare.shape, layout.bare.dtype, _pinned(target))
        # The extra entries come last in the layout.
        offsets = layout.offsets[len(layout.offsets) - len(arrays) :]
        _write(layout, offsets, arrays, self._trailer, target)
        return _build(layout, _pinned(target), self._extra.values, as_torch=False)


class _ReservedSpecs(Walker):
    def walk(self, part: Any, depth: int = 0) -> Any:
        if type(part) is Spec and part.array_node is not None:
            return part.array_node
        return super().walk(part, depth)

    def leaf(self, part: Any) -> Any:
        if not isinstance(part, Spec):
            raise Refusal(f"expected a Spec, not {type(part).__name__}; pass values in extra=")
        if part.array_node is None:
            raise Refusal(
                f"the size of {part!r} is unknown; give every dimension, and a width for strings"
            )
        return part.array_node


_RESERVED_SPECS = _ReservedSpecs()
_NO_EXTRA = Flattener()


def plan_reservation(specs: object, extra: object = None) -> Reservation:
    """Plan an item with an array for each of `specs`, and with `extra`'s entries beside them."""
    try:
        node = _RESERVED_SPECS.walk(specs)
    except Refusal as refusal:
        raise refusal.to_error("specs") from None
    if extra is None:
        return Reservation(layout_of(node), _NO_EXTRA)
    if not isinstance(extra, dict):
        raise InvalidArgumentError(f"extra must be a dict, not {type(extra).__name__}")
    if node[0] != "dict":
        raise InvalidArgumentError("extra needs a dict of specs to join, such as {'data': spec}")
    if not extra.keys().isdisjoint(node[1]):
        clashes = sorted(extra.keys() & node[1])
        raise InvalidArgumentError(f"the keys {clashes} are in both the specs and extra")
    parts = Flattener()
    try:
        _, keys, children = parts.mapping(extra, 0)
    except Refusal as refusal:
        raise refusal.to_error("extra") from None
    return Reservation(layout_of(("dict", node[1] + keys, node[2] + children)), parts)
