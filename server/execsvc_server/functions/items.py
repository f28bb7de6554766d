"""From an item to the arguments of a function that takes one, and from its results to an item."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.graph import nests
from execsvc.graph.definition import structure_of_call
from execsvc.graph.graph import operand_of
from execsvc_server.functions.library import Entry


def match(entries: Sequence[Entry], item: Any) -> tuple[Entry, list[Any]]:
    """Return the first entry that can take the item as its one argument, and the arrays for it."""
    for entry in entries:
        arguments, arrays = entry.definition.arguments, list[Any]()
        first = arguments[2][0][2][:1]
        takes_one = bool(first) and arguments == structure_of_call(*first)
        fits = takes_one and _gather(first[0], item, arrays)
        if fits and tuple(map(operand_of, arrays)) == entry.argument_types:
            return entry, arrays
    known = ", ".join(each.signature_text for each in entries)
    raise InvalidArgumentError(
        f"the item is {_describe(item):.500}, which matches no signature of function "
        f"{entries[0].label!r}: it has {known:.1000}; its author can add one with trace(item)"
    )


def item_of(structure: nests.Structure, arrays: Iterator[Any]) -> Any:
    """A named tuple becomes a plain one, as in any item, and a dtype its name."""
    if len(structure) < 3:
        return structure[1] if structure[0] == "dtype" else nests.rebuild(structure, arrays)
    kind, keys, children = structure
    parts = [item_of(child, arrays) for child in children]
    if kind == "dict":
        return dict(zip(keys, parts, strict=True))
    return parts if kind == "list" else tuple(parts)


def _gather(structure: nests.Structure, part: Any, arrays: list[Any]) -> bool:
    """A dict may have more fields than the function was traced for."""
    if structure == nests.ARRAY:
        if fits := isinstance(part, np.ndarray | np.generic | int | float):
            arrays.append(np.asarray(part))
        return fits
    if len(structure) == 2:
        return (type(part).__name__, str(part)) == structure
    kind, keys, children = structure
    if kind == "dict":
        if not isinstance(part, dict) or not all(key in part for key in keys):
            return False
        part = [part[key] for key in keys]
    elif not isinstance(part, tuple | list) or len(part) != len(children):
        return False
    return all(_gather(child, each, arrays) for child, each in zip(children, part, strict=True))


def _describe(item: Any) -> str:
    leaves: list[Any] = []
    structure = nests.flatten(item, leaves, sort_keys=True)
    kinds = ("bytes" if isinstance(each, bytes) else operand_of(each) for each in leaves)
    return nests.describe(structure, kinds)
