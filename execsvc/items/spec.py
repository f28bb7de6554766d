"""Nests of Specs: what a queue requires of its items."""

from collections.abc import Mapping
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.cache import BoundedCache
from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc.items.flatten import Walker
from execsvc.items.grammar import (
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
from execsvc.items.leafspec import Spec, leaf_matches

__all__ = ["Spec", "check_spec", "pack_spec", "unpack_spec"]


class _CanonicalSpecs(Walker):
    def leaf(self, part: Any) -> Any:
        if part is None:
            return None
        if not isinstance(part, Spec):
            raise Refusal(
                "expected Spec(dtype, shape), None, or a tuple, list or dict of those, "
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
    if spec is None or (type(spec) is Spec and leaf_matches(spec, part)):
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
