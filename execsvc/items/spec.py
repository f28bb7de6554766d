"""Specs: what a queue requires of its items."""

import operator
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arraytype import ArrayType
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import DType, as_dtype, describe_dtype, parse_dtype
from execsvc.items.flatten import Walker
from execsvc.items.grammar import (
    MAX_RANK,
    Path,
    Refusal,
    describe_part,
    format_path,
    pack_description,
    parse_tree,
    unknown_node,
    unpack_description,
)
from execsvc.items.layout import parse_layout

Shape = tuple[int | None, ...]

_PLAIN_DTYPES: dict[type, tuple[DType, ...]] = {
    bool: (np.dtype("bool"),),
    int: (np.dtype("int64"),),
    float: (np.dtype("float64"),),
    str: (np.dtype("U"), np.dtypes.StringDType()),
    bytes: (np.dtype("S"),),
}


class Spec:
    """The dtype and shape that an array must have.

    `None` in `shape` leaves that dimension free, and `shape=None` allows any shape.
    """

    __slots__ = ("_described", "array_node", "dtype", "shape")

    dtype: DType
    shape: Shape | None
    array_node: tuple[Any, ...] | None
    """The layout node of the arrays that match, if their size is known."""
    _described: Any

    def __init__(self, dtype: object, shape: Sequence[int | None] | None) -> None:
        dtype = as_dtype(dtype)
        shape = _as_shape(shape)
        described = describe_dtype(dtype)
        known = shape is not None and None not in shape and dtype.kind != "T"
        node = ("array", described, shape) if known and not _is_unsized(dtype) else None
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "array_node", node)
        object.__setattr__(self, "_described", described)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Spec cannot be changed; make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a Spec cannot be changed; make a new one")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Spec):
            return NotImplemented
        return (self._described, self.shape) == (other._described, other.shape)

    def __hash__(self) -> int:
        return hash((self._described, self.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return (Spec, (self.dtype, self.shape))

    def __repr__(self) -> str:
        if _is_unsized(self.dtype) and self.dtype.isnative:
            dtype = repr(self.dtype.name)
        else:
            dtype = repr(str(self.dtype)) if type(self._described) is str else str(self.dtype)
        return f"Spec({dtype}, {self.shape})"


def _is_unsized(dtype: DType) -> bool:
    return not dtype.itemsize and dtype.kind in "SU"


def _as_shape(shape: Any) -> Shape | None:
    if shape is None:
        return None
    try:
        if isinstance(shape, (str, bytes, dict, set)):
            raise TypeError
        sizes = tuple([_as_size(size) for size in shape])
    except (TypeError, ValueError):
        raise InvalidArgumentError(
            f"{reprlib.repr(shape)} is not a shape; give a tuple of sizes such as (3,) or "
            "(None, 3), with None for a free dimension"
        ) from None
    if len(sizes) > MAX_RANK:
        raise InvalidArgumentError(f"a shape has {len(sizes)} dimensions; the limit is {MAX_RANK}")
    return sizes


def _as_size(size: Any) -> int | None:
    if size is None:
        return None
    if type(size) is bool or not 0 <= (index := operator.index(size)) < 2**63:
        raise ValueError
    return index


class _CanonicalSpecs(Walker):
    def leaf(self, part: Any) -> Any:
        if part is None:
            return None
        if not isinstance(part, Spec):
            raise Refusal(
                f"expected Spec(dtype, shape), None, or a tuple, list or dict of those, "
                f"not {type(part).__name__}"
            )
        return ("spec", describe_dtype(part.dtype), part.shape)

    def mapping(self, part: Mapping[Any, Any], depth: int) -> Any:
        _, keys, children = super().mapping(part, depth)
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return ("dict", [keys[index] for index in order], [children[index] for index in order])

    def sequence(self, part: tuple[Any, ...] | list[Any], depth: int) -> Any:
        return super().sequence(tuple(part), depth)


def pack_spec(tree: object) -> bytes:
    """Return the bytes of a nest of Specs, which are equal for nests that mean the same."""
    try:
        return pack_description(_CanonicalSpecs().walk(tree), "spec")
    except Refusal as refusal:
        raise refusal.to_error("spec") from None


def unpack_spec(packed: bytes) -> Any:
    """Return the nest of Specs that the untrusted bytes describe."""
    node = unpack_description(packed, "spec")
    try:
        return parse_tree(node, _parse_leaf)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"malformed spec: {error}") from None


def _parse_leaf(node: Any) -> Spec | None:
    match node:
        case None:
            return None
        case ("spec", described, shape):
            return Spec(parse_dtype(described), shape)
    raise unknown_node(node)


_matches: BoundedCache[tuple[bytes, bytes], bool] = BoundedCache(max_bytes=2**22)
_trees: BoundedCache[bytes, Any] = BoundedCache(max_entries=256)


def check_spec(packed_spec: bytes, layout: bytes) -> None:
    """Raise InvalidArgumentError unless items with this layout match the spec."""
    if _matches.get((packed_spec, layout)):
        return
    tree = _trees.get(packed_spec)
    if tree is None:
        tree = unpack_spec(packed_spec)
        _trees.put(packed_spec, tree, len(packed_spec))
    _check(tree, parse_layout(layout).tree, ())
    _matches.put((packed_spec, layout), True, len(packed_spec) + len(layout))


def _check(spec: Any, part: Any, path: Path) -> None:
    if spec is None or (type(spec) is Spec and _leaf_matches(spec, part)):
        return
    if type(spec) is dict and type(part) is dict and spec.keys() == part.keys():
        for key, child in spec.items():
            _check(child, part[key], (*path, key))
    elif type(spec) in (tuple, list) and type(part) in (tuple, list) and len(spec) == len(part):
        for index, child in enumerate(spec):
            _check(child, part[index], (*path, index))
    else:
        raise InvalidArgumentError(
            f"{format_path('item', path)} does not match the spec: expected {describe_part(spec)}, "
            f"got {describe_part(part)}; nothing is cast or reshaped, so convert it first"
        )


def _leaf_matches(spec: Spec, part: Any) -> bool:
    if type(part) is type:
        return not spec.shape and spec.dtype in _PLAIN_DTYPES.get(part, ())
    if type(part) is not ArrayType:
        return False
    if _is_unsized(spec.dtype):
        if part.dtype.str[:2] != spec.dtype.str[:2]:  # The byte order and the kind.
            return False
    elif part.dtype != spec.dtype:
        return False
    return spec.shape is None or (
        len(spec.shape) == len(part.shape)
        and all(wanted in (None, size) for wanted, size in zip(spec.shape, part.shape, strict=True))
    )
