"""The key of `getitem`, whose array parts travel as inputs and the rest as one attribute."""

import enum
from collections.abc import Iterable
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from execsvc.ops.attributes import (
    MAX_DIMENSIONS,
    MAX_INT64,
    Kind,
    as_integer,
    check_integer,
    is_integer,
)


class Placeholder(enum.Enum):
    INPUT = "input"
    """Stands in a key for the op's next input."""


KeyPart: TypeAlias = int | slice | str | EllipsisType | Placeholder | None
Key: TypeAlias = tuple[KeyPart, ...]

# NumPy's own limit: each dimension may be both indexed and added.
_MAX_PARTS = 2 * MAX_DIMENSIONS
_WIRE_ELLIPSIS = {"part": "ellipsis"}
_WIRE_INPUT = {"part": "input"}


def split_key(key: object) -> tuple[Key, list[Any]]:
    """Return the key with a placeholder for each array-like part, and those parts."""
    parts: list[Any] = []
    arrays: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is ... or isinstance(part, slice | str) or is_integer(part):
            parts.append(part)
        else:
            parts.append(Placeholder.INPUT)
            # As an ordinary input, an empty list would become an array of floats.
            is_empty_list = isinstance(part, list | tuple) and not part
            arrays.append(np.empty(0, np.intp) if is_empty_list else part)
    return tuple(parts), arrays


def fill_key(key: Key, arrays: Iterable[Any]) -> tuple[Any, ...]:
    """The inverse of `split_key`."""
    inputs = iter(arrays)
    return tuple(next(inputs) if part is Placeholder.INPUT else part for part in key)


def _slice_bound(bound: Any) -> int | None:
    if bound is None:
        return None
    try:
        number = as_integer(bound)
    except TypeError as error:
        raise TypeError(str(error) or "a slice holds ints and None") from None
    # Python allows any int here, and no axis is long enough to tell the difference.
    return max(-MAX_INT64, min(number, MAX_INT64))


def _part_to_wire(part: KeyPart) -> object:
    if part is None:
        return None
    if isinstance(part, str):
        part.encode()  # Refuses a lone surrogate, which msgpack cannot carry.
        return str(part)
    if isinstance(part, slice):
        return [_slice_bound(bound) for bound in (part.start, part.stop, part.step)]
    if part is ...:
        return _WIRE_ELLIPSIS
    return _WIRE_INPUT if part is Placeholder.INPUT else check_integer(part)


def _part_from_wire(part: object) -> KeyPart:
    if part is None or isinstance(part, str):
        return part
    if isinstance(part, list) and len(part) == 3:
        return slice(*map(_slice_bound, part))
    if part == _WIRE_ELLIPSIS:
        return ...
    return Placeholder.INPUT if part == _WIRE_INPUT else check_integer(part)


def _check_parts(key: object) -> list[Any]:
    if not isinstance(key, list | tuple):
        raise TypeError
    if len(key) > _MAX_PARTS:
        raise ValueError(f"a key has at most {_MAX_PARTS} parts")
    return list(key)


KEY = Kind(
    "ints, slices, None, ... and integer or boolean arrays, or a field's name",
    lambda key: [_part_to_wire(part) for part in _check_parts(key)],
    lambda key: tuple(map(_part_from_wire, _check_parts(key))),
)
