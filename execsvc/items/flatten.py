"""Walk an item once, for its layout, its arrays and its values.

The walk builds the layout's nodes as nested tuples, which serve as the key of the layout cache.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array, as_array, as_raw
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import SIMPLE_KINDS, describe_dtype
from execsvc.items.grammar import (
    MAX_DEPTH,
    MAX_LAYOUT_BYTES,
    Refusal,
    pack_description,
    too_deep,
)
from execsvc.items.layout import Layout, parse_layout
from execsvc.items.trailer import PLAIN_KINDS, strings_to_values

_layouts: BoundedCache[Any, Layout] = BoundedCache()


def layout_of(node: Any) -> Layout:
    layout = _layouts.get(node)
    if layout is None:
        layout = parse_layout(pack_description(node, "item's layout", default=describe_dtype))
        _layouts.put(node, layout, len(layout.packed))
    return layout


class Walker:
    """Turns containers into nodes, and leaves the rest to `leaf`."""

    __slots__ = ()

    def leaf(self, part: Any) -> Any:
        raise NotImplementedError

    def walk(self, part: Any, depth: int = 0) -> Any:
        kind = type(part)
        if kind is np.ndarray or kind in PLAIN_KINDS:
            return self.leaf(part)
        if kind is dict:
            return self.mapping(part, depth)
        if isinstance(part, (tuple, list)):
            return self.sequence(part, depth)
        if isinstance(part, Mapping):
            return self.mapping(part, depth)
        return self.leaf(part)

    def mapping(self, part: Mapping[Any, Any], depth: int) -> Any:
        keys = tuple(part)
        for key in keys:
            if not isinstance(key, str):
                raise Refusal(f"a dict's keys must be str, not {type(key).__name__} ({key!r})")
        return ("dict", keys, self._children(part, keys, depth))

    def sequence(self, part: tuple[Any, ...] | list[Any], depth: int) -> Any:
        kind = "tuple" if isinstance(part, tuple) else "list"
        if len(part) > MAX_LAYOUT_BYTES:
            raise Refusal(f"a {kind} of {len(part)} is too long to describe; use an array instead")
        return (kind, self._children(part, range(len(part)), depth))

    def _children(self, part: Any, keys: tuple[str, ...] | range, depth: int) -> tuple[Any, ...]:
        if depth >= MAX_DEPTH:
            raise too_deep()
        nodes = []
        for key in keys:
            try:
                nodes.append(self.walk(part[key], depth + 1))
            except Refusal as refusal:
                refusal.prepend(key)
                raise
        return tuple(nodes)


class Flattener(Walker):
    """Gathers what goes into an item's body."""

    __slots__ = ("arrays", "values")

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        """The arrays that have any bytes, to match `Layout.offsets`."""
        self.values: list[Any] = []

    def leaf(self, part: Any) -> Any:
        if type(part) is np.ndarray:
            return ("array", self.add_array(part), part.shape)
        # Some NumPy scalars are also a float, a str or a bytes.
        if isinstance(part, np.generic):
            return ("scalar", self.add_array(np.asarray(part)))
        if (kind := plain_kind(part)) is not None:
            self.values.append(part)
            return kind
        array = require_array(part)
        return ("array", self.add_array(array), array.shape)

    def add_array(self, array: Array) -> Any:
        """Keep the array's contents, and return what stands for its dtype in a node."""
        dtype = array.dtype
        if dtype.kind in SIMPLE_KINDS and dtype.names is None:
            if array.nbytes:
                self.arrays.append(array)
            return dtype
        try:
            described = describe_dtype(dtype)
        except InvalidArgumentError as error:
            raise Refusal(error) from None
        if dtype.kind == "T":
            self.add_strings(array)
        elif array.nbytes:
            self.arrays.append(as_raw(array))
        return described

    def add_strings(self, array: Array) -> None:
        self.values += strings_to_values(array)


def plain_kind(value: Any) -> str | None:
    """Return the kind of a plain value, or None for anything else."""
    kind = PLAIN_KINDS.get(type(value))
    if kind is None and not isinstance(value, np.generic):
        kind = next((name for base, name in PLAIN_KINDS.items() if isinstance(value, base)), None)
    if kind == "int":
        if not -(2**63) <= value < 2**64:
            raise Refusal("the int does not fit in 64 bits; send it as a str or bytes")
    elif kind == "str" or kind == "bytes":
        encoded = _utf8(value) if kind == "str" and not value.isascii() else value
        if len(encoded) >= 2**32:
            raise Refusal(f"the {kind} takes 4 GiB or more; send a uint8 array instead")
    return kind


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise Refusal(
            "the str holds a lone surrogate, which UTF-8 lacks; send bytes, "
            "such as os.fsencode(path)"
        ) from None


def require_array(part: object) -> Array:
    try:
        array = as_array(part)
    except InvalidArgumentError as error:
        raise Refusal(error) from None
    if array is None and hasattr(type(part), "_is_remote"):
        raise Refusal("cannot send a handle; send its result(), or use stream.enqueue(queue, item)")
    if array is None:
        raise Refusal(
            f"cannot send a value of type {type(part).__name__}; convert it to an array, None, "
            "bool, int, float, str or bytes, or a tuple, list or dict of those"
        )
    return array
