"""An item to and from its layout and body."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from execsvc.items.arrays import Array, ByteArray, flat_bytes, wants_torch
from execsvc.items.body import ZEROS, pinned, view_item, write_body
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import SIMPLE_KINDS, DType
from execsvc.items.flatten import Flattener, layout_of
from execsvc.items.grammar import ALIGNMENT, Refusal
from execsvc.items.layout import BodyBytes, Layout, parse_layout
from execsvc.items.reservation import Reservation, plan_reservation
from execsvc.items.trailer import pack_values

__all__ = [
    "Body",
    "Encoded",
    "Reservation",
    "decode",
    "decode_read_only",
    "encode",
    "encode_familiar",
    "plan_reservation",
]

_SMALL_BYTES = 16384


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

    @property
    def is_contiguous(self) -> bool:
        """Whether `buffers` copies nothing."""
        return all(array.flags.c_contiguous for array in self._arrays)

    def tobytes(self) -> bytes:
        if self.nbytes <= _SMALL_BYTES and len(self._arrays) == 1:
            return self._arrays[0].tobytes() + self._trailer
        if self.nbytes > _SMALL_BYTES:
            # An array's own tobytes() would add a copy here, and is slow on large strided arrays.
            return b"".join(self.buffers())
        body = b""
        for array in self._arrays:
            body += ZEROS[: -len(body) % ALIGNMENT] + array.tobytes()
        return body + self._trailer

    def write_into(self, target: ByteArray) -> None:
        write_body(self._parsed, self._parsed.offsets, self._arrays, self._trailer, target)

    def buffers(self) -> list[memoryview]:
        views = []
        padding = 0
        for array in self._arrays:
            if padding:
                views.append(memoryview(ZEROS[:padding]))
            views.append(flat_bytes(array))
            padding = -array.nbytes % ALIGNMENT
        if self._trailer:
            views.append(memoryview(self._trailer))
        return views


_bare_layouts: BoundedCache[tuple[DType, tuple[int, ...]], Layout] = BoundedCache()
_named_layouts: BoundedCache[tuple[Any, ...], Layout] = BoundedCache()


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
    return _encode_dict(item) if type(item) is dict else _encode_any(item)


def encode_familiar(item: object) -> tuple[bytes, bytes] | None:
    """Return the layout and body of a small dict of arrays, if `encode` has seen its like."""
    if type(item) is not dict or (key := _key_of_plain_arrays(item)) is None:
        return None
    if (layout := _named_layouts.get(key)) is None or layout.array_bytes > _SMALL_BYTES:
        return None
    arrays = list(item.values())
    if len(arrays) == 1:
        return layout.packed, arrays[0].tobytes()
    return layout.packed, Encoded(layout, arrays, b"").tobytes()


def _key_of_plain_arrays(item: dict[Any, Any]) -> tuple[Any, ...] | None:
    key: list[Any] = []
    for name, array in item.items():
        if type(array) is not np.ndarray or type(name) is not str or array.dtype.isbuiltin != 1:
            return None
        key += (name, array.dtype, array.shape)
    return tuple(key)


def _encode_dict(item: dict[Any, Any]) -> Encoded:
    """A dict of plain arrays, such as a model takes and gives, is walked only the first time."""
    if (key := _key_of_plain_arrays(item)) is None:
        return _encode_any(item)
    arrays = list(item.values())
    if (layout := _named_layouts.get(key)) is not None:
        return Encoded(layout, arrays, b"")
    encoded = _encode_any(item)
    layout = parse_layout(encoded.layout)
    if layout.named and all(each.nbytes and each.dtype.kind in SIMPLE_KINDS for each in arrays):
        _named_layouts.put(key, layout, len(encoded.layout))
    return encoded


def _encode_any(item: object) -> Encoded:
    parts = Flattener()
    try:
        node = parts.walk(item)
    except Refusal as refusal:
        raise refusal.to_error("item") from None
    return Encoded(layout_of(node), parts.arrays, pack_values(parts.values))


def decode(layout: bytes, body: BodyBytes, arrays: str = "numpy") -> Any:
    """Return the item.

    If `body` is an ndarray, which must be aligned, the item's arrays view it and keep it alive.
    Anything else is copied once, so that they are writable and aligned.
    """
    parsed = parse_layout(layout)
    bare, named = parsed.bare, parsed.named
    if (bare or named) and arrays == "numpy" and len(body) == parsed.fixed_bytes:
        memory = pinned(body) if isinstance(body, np.ndarray) else bytearray(body)
        if bare is not None:
            return np.ndarray(bare.shape, bare.dtype, memory)
        return {key: np.ndarray(shape, dtype, memory, at) for key, shape, dtype, at in named or ()}
    as_torch = wants_torch(arrays)
    values = parsed.read_values(body)
    if isinstance(body, np.ndarray):
        return view_item(parsed, pinned(body), values, as_torch)
    return view_item(parsed, bytearray(memoryview(body)[: parsed.array_bytes]), values, as_torch)


def decode_read_only(layout: bytes, body: bytes | ByteArray) -> Any:
    """Return the item with no copy, and with arrays that cannot be made writable."""
    parsed = parse_layout(layout)
    if type(body) is bytes and (bare := parsed.bare) and len(body) == parsed.fixed_bytes:
        return np.ndarray(bare.shape, bare.dtype, body)
    memory = body if isinstance(body, bytes) else body.data.toreadonly()
    return decode(layout, np.frombuffer(memory, np.uint8))
