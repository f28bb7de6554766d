"""A model's inputs and outputs: named arrays.

Text is a StringDType array. Byte strings are an object array, since NumPy's own would lose their
trailing zeros. An item cannot hold that, so there they are lists.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array

Arrays = dict[str, Array]

TEXT = np.dtypes.StringDType()


def arrays_from(item: object, what: str) -> Arrays:
    """Read a dict of arrays, scalars and lists of strings. `what` is "input" or "output"."""
    if not isinstance(item, Mapping):
        raise InvalidArgumentError(f"{what}s must be a dict of arrays, not {type(item).__name__}")
    return {
        name: value
        if type(value) is np.ndarray and value.dtype.kind not in "US"
        else _array_from(value, what, name)
        for name, value in item.items()
    }


def item_from(arrays: Arrays) -> dict[str, Any]:
    return {
        name: array.tolist() if array.dtype.kind == "O" else array for name, array in arrays.items()
    }


def types_of(arrays: Arrays) -> tuple[Any, ...]:
    """Return their names, dtypes and shapes, as a key for what depends on nothing else."""
    key: list[Any] = []
    for name, array in arrays.items():
        key += (name, array.dtype, array.shape)
    return tuple(key)


def nbytes_of(arrays: Arrays) -> int:
    return sum([array.nbytes for array in arrays.values()])


def _array_from(value: Any, what: str, name: str) -> Array:
    if isinstance(value, list | tuple | str | bytes):
        strings = np.array(value, object)
        kinds = set(map(type, strings.flat))
        if kinds <= {str, np.str_}:
            return strings.astype(TEXT)
        if kinds <= {bytes, np.bytes_}:
            return strings
    elif isinstance(value, np.ndarray | np.generic | int | float):
        array = np.asarray(value)
        kind = array.dtype.kind
        return array.astype(TEXT) if kind == "U" else array.astype(object) if kind == "S" else array
    raise InvalidArgumentError(
        f"{what} {name!r:.80} is a {type(value).__name__}; pass an array, or a list of str or bytes"
    )
