"""From what a caller passes to a function, to its signature and its arrays."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.graph.definition import Signature, structure_of_call
from execsvc.items.arraytype import ArrayType
from execsvc.items.grammar import MAX_DEPTH
from execsvc.items.spec import Spec
from execsvc_client.core.streams import knowledge
from execsvc_client.core.streams.handles import BaseHandle
from execsvc_client.core.streams.inputs import to_array


def split_call(
    args: Any, kwargs: Any, takes_specs: bool = False
) -> tuple[Any, Signature, Sequence[Any]]:
    """Return `(args, kwargs)` as the function is to get them, their signature and their arrays."""
    given, leaves = (args, kwargs), list[Any]()
    if not kwargs:  # The usual call, which needs no walk.
        known = [each._remote.known if isinstance(each, BaseHandle) else None for each in args]
        if set(map(type, known)) == {ArrayType}:
            return given, (_structure_of_arrays(len(args)), cast(Any, tuple(known))), args
    structure = nests.flatten(given, leaves, sort_keys=True)
    if any(map(_is_folded, leaves)):
        given, leaves = unfolded(given), []
        structure = nests.flatten(given, leaves, sort_keys=True)
    as_they_are = (BaseHandle, Spec) if takes_specs else BaseHandle
    leaves = [each if isinstance(each, as_they_are) else to_array(each) for each in leaves]
    return given, (structure, tuple(map(type_of, leaves))), leaves


@functools.lru_cache(maxsize=64)
def _structure_of_arrays(count: int) -> nests.Structure:
    return structure_of_call(*[nests.ARRAY] * count)


def type_of(leaf: Any) -> ArrayType:
    """This waits for a handle whose shape depends on the data."""
    if isinstance(leaf, BaseHandle) and type(known := leaf._remote.known) is ArrayType:
        return known
    if isinstance(leaf, Spec) and (leaf.shape is None or None in leaf.shape):
        raise InvalidArgumentError(f"a function is traced for whole shapes, which {leaf} lacks")
    return ArrayType(leaf.dtype, leaf.shape)


def unfolded(nest: Any, depth: int = 0) -> Any:
    """Put a nest of handles for each handle of a nested item, and dense arrays for sparse ones."""
    if depth > MAX_DEPTH:
        return nest
    if isinstance(nest, BaseHandle):
        if not _is_folded(nest):
            return nest
        known = nest._remote.known
        nest = {key: nest[key] for key in known} if isinstance(known, dict) else tuple(nest)
    if hasattr(nest, "dense"):
        return nest.dense()
    if isinstance(nest, Mapping):
        return {key: unfolded(part, depth + 1) for key, part in nest.items()}
    if not isinstance(nest, tuple | list):
        return nest
    parts = [unfolded(part, depth + 1) for part in nest]
    if hasattr(nest, "_make"):
        return nest._make(parts)
    return parts if isinstance(nest, list) else tuple(parts)


def _is_folded(leaf: Any) -> bool:
    if not isinstance(leaf, BaseHandle):
        return hasattr(leaf, "dense")
    if leaf._remote.known is None and not leaf._is_traced:
        leaf._learn()
    return knowledge.is_nest(leaf._remote.known)
