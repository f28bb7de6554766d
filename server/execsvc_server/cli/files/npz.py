"""Any item as an .npz file, without pickle.

A dict of arrays is the file that `np.savez` would write. Any other item has one more member,
with its structure and plain values in JSON.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from execsvc.items.dtypes import describe_dtype, parse_dtype
from execsvc_server.checkpoints.npy import dtype_after_saving
from execsvc_server.cli.files.npy import read_array, write_array
from execsvc_server.cli.notation import Place, from_notation, to_notation

MAGIC = b"PK"
_STRUCTURE = "__item__"
_MAX_NAME_CHARACTERS = 200


def encode_npz(item: Any) -> bytes:
    members = _Members({})
    structure = to_notation(item, members.store)
    if structure != {name: {"$array": name} for name in members.arrays}:
        members.arrays[_STRUCTURE] = np.array(json.dumps(structure, allow_nan=False).encode())
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in members.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array)
    return file.getvalue()


def decode_npz(data: bytes) -> list[Any]:
    arrays = _read_members(data)
    if _STRUCTURE not in arrays:
        return [arrays]
    structure = json.loads(arrays.pop(_STRUCTURE).item())
    members = _Members(arrays)
    item = from_notation(structure, members.load)
    if unused := sorted(arrays.keys() - members.loaded):
        raise ValueError(f"its {_STRUCTURE} has no place for the array {unused[0]!r}")
    return [item]


def _read_members(data: bytes) -> dict[str, NDArray[Any]]:
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if name in arrays:
                raise ValueError(f"it has two arrays named {name!r}")
            try:
                # Whole, because the checksum is tested only at a member's end.
                arrays[name] = read_array(io.BytesIO(archive.read(entry)))
            except ValueError as error:
                raise ValueError(f"{entry.filename!r}: {error}") from None
    return arrays


class _Members:
    """The arrays of one file, and the tags that refer to them."""

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays = arrays
        self.loaded: set[str] = set()

    def store(self, place: Place, leaf: Any) -> Any:
        if type(leaf) is bytes:
            return {"$buffer": self._add(place, np.frombuffer(leaf, np.uint8))}
        array, is_scalar = np.asarray(leaf), isinstance(leaf, np.generic)
        saved = dtype_after_saving(array.dtype)
        # Descriptions, because a struct still equals itself after losing its `align` flag.
        if saved is not None and describe_dtype(saved) == describe_dtype(array.dtype):
            return {"$scalar" if is_scalar else "$array": self._add(place, array)}
        dtype = to_notation(describe_dtype(array.dtype))
        if array.dtype.kind == "T":
            return {"$strings": [to_notation(array.ravel().tolist()), list(array.shape), dtype]}
        name = self._add(place, array.view(f"V{array.itemsize}" if saved is None else saved))
        return {"$raw_scalar" if is_scalar else "$raw": [name, dtype]}

    def load(self, tag: str, content: Any) -> Any:
        match tag, from_notation(content):
            case "$array", str(name):
                return self._take(name)
            case "$scalar", str(name):
                return self._take(name)[()]
            case "$buffer", str(name):
                return self._take(name).tobytes()
            case "$raw", [str(name), dtype]:
                return self._take(name).view(parse_dtype(dtype))
            case "$raw_scalar", [str(name), dtype]:
                return self._take(name).view(parse_dtype(dtype))[()]
            case "$strings", [list(values), list(shape), dtype]:
                return np.array(values, parse_dtype(dtype)).reshape(shape)
        raise ValueError(f"{content!r:.80} is not a valid {tag}")

    def _add(self, place: Place, array: NDArray[Any]) -> str:
        name = wanted = _member_name(place)
        copies = 1
        while name in self.arrays or name == _STRUCTURE:
            copies += 1
            name = f"{wanted}~{copies}"
        self.arrays[name] = array
        return name

    def _take(self, name: str) -> NDArray[Any]:
        if name not in self.arrays:
            raise ValueError(f"its {_STRUCTURE} names the array {name!r}, which it lacks")
        self.loaded.add(name)
        return self.arrays[name]


def _member_name(place: Place) -> str:
    """Keys come from any client, and must not lead out of the folder where this is unzipped."""
    path = "/".join(map(str, place))[:_MAX_NAME_CHARACTERS]
    path = "".join(char if char.isprintable() and char != "\\" else "_" for char in path)
    return path.replace("..", "__").lstrip("/") or "item"
