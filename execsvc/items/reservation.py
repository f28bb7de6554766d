"""Items whose arrays are filled in place, where they will be read."""

from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import ByteArray
from execsvc.items.body import pinned, view_item, write_body
from execsvc.items.flatten import Flattener, Walker, layout_of
from execsvc.items.grammar import Refusal
from execsvc.items.layout import Layout
from execsvc.items.leafspec import Spec, array_node
from execsvc.items.trailer import pack_values


class Reservation:
    """The plan of an item whose arrays its writer fills in place."""

    __slots__ = ("_extra", "_parsed", "_trailer", "layout", "nbytes")

    def __init__(self, layout: Layout, extra: Flattener) -> None:
        self._parsed = layout
        self._extra = extra
        self._trailer = pack_values(extra.values)
        self.layout = layout.packed
        self.nbytes = layout.array_bytes + len(self._trailer)

    def open(self, target: ByteArray) -> Any:
        """Write all but the reserved arrays, and return the item as views of `target`."""
        layout, arrays = self._parsed, self._extra.arrays
        if layout.bare is not None:
            return np.ndarray(layout.bare.shape, layout.bare.dtype, pinned(target))
        # The extra entries come last in the layout.
        offsets = layout.offsets[len(layout.offsets) - len(arrays) :]
        write_body(layout, offsets, arrays, self._trailer, target)
        return view_item(layout, pinned(target), self._extra.values, as_torch=False)


class _ReservedSpecs(Walker):
    def walk(self, part: Any, depth: int = 0) -> Any:
        if type(part) is dict:
            return self.mapping(part, depth)
        return self.leaf(part) if type(part) is Spec else super().walk(part, depth)

    def leaf(self, part: Any) -> Any:
        if not isinstance(part, Spec):
            raise Refusal(f"expected a Spec, not {type(part).__name__}; pass values in extra=")
        if (node := array_node(part)) is None:
            raise Refusal(
                f"the size of {part!r} is unknown; give every dimension, and a width for strings"
            )
        return node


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
