"""The end of a body: one msgpack array of plain values and StringDType contents."""

from typing import Any

import msgpack
import numpy as np

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.arraytype import ArrayType
from execsvc.items.grammar import explain, new_packer, require_complete

PLAIN_KINDS: dict[type, str] = {
    type(None): "none",
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    bytes: "bytes",
}
"""The name in a layout of each plain type."""


def pack_values(values: list[Any]) -> bytes:
    packed: bytes = new_packer().pack(values) if values else b""
    return packed


def pack_rows(columns: list[Any]) -> list[bytes]:
    """Return the trailer of each row, or nothing if there are no columns."""
    return list(map(new_packer().pack, zip(*columns, strict=True)))


def unpack_values(trailer: bytes | memoryview, count: int) -> list[Any]:
    """Return the `count` values of an untrusted trailer, with their types unchecked."""
    lists: list[list[Any]] = []

    def take_only_list(values: list[Any]) -> list[Any]:
        # Stop early, because each byte of nested arrays would become a whole Python list.
        if lists:
            raise ValueError("they hold a nested array")
        lists.append(values)
        return values

    try:
        if count > len(trailer):
            raise ValueError(f"{len(trailer)} bytes cannot hold {count}")
        if count > 256:
            require_complete(trailer)
        values = msgpack.unpackb(
            trailer, list_hook=take_only_list, max_array_len=count, max_map_len=0, max_ext_len=0
        )
        if type(values) is not list or len(values) != count:
            raise ValueError(f"expected an array of {count}")
    except (ValueError, msgpack.UnpackException) as error:
        raise InvalidArgumentError(f"malformed values in a body: {explain(error)}") from None
    return values


def strings_to_values(array: Array) -> list[str | None]:
    """Return a StringDType array's contents in C order, with None for what is missing."""
    values: list[Any] = array.ravel().tolist()
    if hasattr(array.dtype, "na_object"):
        return [value if isinstance(value, str) else None for value in values]
    return values


def strings_from_values(values: list[Any], array_type: ArrayType) -> Array:
    dtype, shape = array_type
    missing = getattr(dtype, "na_object", None)
    if missing is not None:
        values = [missing if value is None else value for value in values]
    return np.array(values, dtype).reshape(shape)
