"""A function's arguments or results, split into their arrays and a structure of plain data.

A structure is hashable, and survives msgpack. Python values are part of it, so a function is traced
anew for each.
"""

import collections
import functools
import keyword
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from execsvc.errors import InvalidArgumentError, ResourceExhaustedError
from execsvc.items.dtypes import as_dtype
from execsvc.items.grammar import MAX_DEPTH

Structure: TypeAlias = tuple[Any, ...]

ARRAY: Structure = ("array",)

# As text, so that 1, 1.0 and True differ, as do 0.0 and -0.0, and NaN equals itself.
_READERS: dict[str, Callable[[str], object]] = {
    "bool": lambda text: text == "True",
    "int": int,
    "float": float,
    "complex": complex,
    "str": str,
    "NoneType": lambda _: None,
    "dtype": as_dtype,
}
_PLAIN = (bool, int, float, complex, str, type(None))


class Named:
    """Something other than an array that is passed by its name, as a variable is."""

    __slots__ = ()

    def _in_signature(self) -> str:
        raise NotImplementedError

    def _why_no_array(self) -> str:
        return f"{self!r} is no array; use its value, stream.read(variable)"


def flatten(nest: Any, leaves: list[Any], sort_keys: bool, depth: int = 0) -> Structure:
    """Append whatever is neither a container nor a plain value to `leaves`."""
    if type(nest) in _PLAIN:
        return (type(nest).__name__, str(nest))
    if not isinstance(nest, tuple | list | Mapping):
        return _flatten_leaf(nest, leaves)
    if depth >= MAX_DEPTH:
        raise ResourceExhaustedError(f"a function's values are nested more than {MAX_DEPTH} deep")
    kind = "list" if isinstance(nest, list) else "tuple"
    keys: tuple[str, ...] = ()
    if isinstance(nest, Mapping):
        kind, keys = "dict", _keys_of(nest, sort_keys)
        nest = [nest[key] for key in keys]
    elif hasattr(nest, "_fields"):
        kind, keys = "namedtuple", (type(nest).__name__, *nest._fields)
    return (kind, keys, tuple([flatten(part, leaves, sort_keys, depth + 1) for part in nest]))


def replace_leaves(nest: Any, structure: Structure, leaves: Iterator[Any]) -> Any:
    """Return a copy of the nest that `structure` came from, with dicts in the structure's order."""
    if structure == ARRAY:
        return next(leaves)
    if len(structure) < 3:
        return nest
    kind, keys, children = structure
    if kind == "dict":
        pairs = zip(keys, children, strict=True)
        return {key: replace_leaves(nest[key], child, leaves) for key, child in pairs}
    new = [replace_leaves(part, child, leaves) for part, child in zip(nest, children, strict=True)]
    return new if kind == "list" else nest._make(new) if kind == "namedtuple" else tuple(new)


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure == ARRAY:
        return next(leaves)
    if len(structure) == 2:
        return _READERS[structure[0]](structure[1])
    kind, keys, children = structure
    parts = [rebuild(child, leaves) for child in children]
    if kind == "dict":
        return dict(zip(keys, parts, strict=True))
    if kind == "namedtuple":
        return _named_tuple(keys)(*parts)
    return parts if kind == "list" else tuple(parts)


def describe(structure: Structure, leaves: Iterator[object]) -> str:
    """Write it as Python would, with the given text for each array."""
    if structure == ARRAY:
        return str(next(leaves))
    if len(structure) == 2:
        return repr(structure[1]) if structure[0] == "str" else str(structure[1])
    kind, keys, children = structure
    parts = [describe(child, leaves) for child in children]
    if kind == "dict":
        pairs = zip(keys, parts, strict=True)
        return "{" + ", ".join(f"{key!r}: {part}" for key, part in pairs) + "}"
    return ("[{}]" if kind == "list" else "({})").format(", ".join(parts))


def has_names(structure: Structure) -> bool:
    return structure[0] == "name" or (len(structure) == 3 and any(map(has_names, structure[2])))


def count_arrays(structure: Any, takes_names: bool, depth: int = 0) -> int:
    """Check a structure that came over the wire."""
    match structure:
        case ("array",):
            return 1
        case ("name", str()) if takes_names:
            return 0
        case (str(kind), str(text)) if _is_readable(kind, text):
            return 0
        case (kind, tuple(keys), tuple(children)) if depth < MAX_DEPTH:
            if _are_keys(kind, keys, len(children)):
                return sum(count_arrays(child, takes_names, depth + 1) for child in children)
    raise InvalidArgumentError(f"malformed function: {reprlib.repr(structure)} is not a structure")


def _is_readable(kind: str, text: str) -> bool:
    try:
        _READERS[kind](text)
    except (KeyError, ValueError):
        return False
    return True


def _are_keys(kind: object, keys: tuple[Any, ...], count: int) -> bool:
    if not all(type(key) is str for key in keys):
        return False
    if kind == "dict":
        return len(keys) == len(set(keys)) == count
    if kind == "namedtuple":
        return len(keys) == count + 1
    return kind in ("tuple", "list") and not keys


def _flatten_leaf(leaf: Any, leaves: list[Any]) -> Structure:
    if isinstance(leaf, Named):
        return ("name", leaf._in_signature())
    if isinstance(leaf, np.dtype) or (isinstance(leaf, type) and issubclass(leaf, np.generic)):
        return ("dtype", _dtype_name(leaf))
    leaves.append(leaf)
    return ARRAY


def _dtype_name(dtype: object) -> str:
    name = str(as_dtype(dtype))
    if not _is_readable("dtype", name):
        raise InvalidArgumentError(
            f"a function takes and returns only dtypes that have a name, and {name:.80} has none; "
            "let the function capture it instead"
        )
    return name


def _keys_of(nest: Mapping[Any, Any], sort: bool) -> Any:
    if not all(type(key) is str for key in nest):
        raise InvalidArgumentError("the keys of a dict in a function's values must be str")
    return tuple(sorted(nest) if sort else nest)


@functools.lru_cache(maxsize=256)
def _named_tuple(names: tuple[str, ...]) -> Any:
    usable = names[0].isidentifier() and not keyword.iskeyword(names[0])
    return collections.namedtuple(names[0] if usable else "Result", names[1:], rename=True)
