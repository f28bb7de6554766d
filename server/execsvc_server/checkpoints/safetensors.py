"""The safetensors format: the length of a JSON header, that header, and the arrays end to end."""

import json
from collections.abc import Sequence
from typing import Any

from execsvc.errors import InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc.items.dtypes import as_dtype
from execsvc_server.checkpoints.json_header import JsonHeader
from execsvc_server.checkpoints.reading import (
    MAX_HEADER_BYTES,
    Damaged,
    Entry,
    Source,
    check_array_count,
    checked_type,
)
from execsvc_server.checkpoints.writing import Draft, Write, write_elements

METADATA = "__metadata__"

_LFS_POINTER = b"version https://git-lfs"
_LENGTH_BYTES = 8
_MAX_METADATA_KEYS = 2**16
_DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_CODES = {name: code for code, name in _DTYPES.items()}
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
"""Dtypes whose elements share bytes. They load as those bytes, since no array can lie so."""


class Safetensors:
    def __init__(self, source: Source) -> None:
        self.entries: dict[str, Entry] = {}
        self.metadata: dict[str, str] = {}
        self._source = source
        length = int.from_bytes(source.read(0, _LENGTH_BYTES), "little")
        self._start = _LENGTH_BYTES + length
        if self._start > source.size:
            if source.read(0, min(source.size, len(_LFS_POINTER))) == _LFS_POINTER:
                raise Damaged("it is only a Git LFS pointer; fetch the file with `git lfs pull`")
            raise Damaged(f"its header claims {length} bytes, but the file has {source.size}")
        source.make_room_for_header(length)
        self._parse(JsonHeader(source.read(_LENGTH_BYTES, length)))
        self._check_tiling()

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        return self._source.read_arrays({name: self.entries[name] for name in names})

    def _parse(self, header: JsonHeader) -> None:
        for name in header.names():
            if name != METADATA:
                try:
                    self.entries[name] = _entry(header.small_value(), self._start)
                except Damaged as error:
                    raise Damaged(f"array {name!r:.80}: {error}") from None
                check_array_count(len(self.entries))
            elif not header.skip("null"):
                self._parse_metadata(header)
        header.finish()

    def _parse_metadata(self, header: JsonHeader) -> None:
        for key in header.names():
            self.metadata[key] = header.string()
            if len(self.metadata) > _MAX_METADATA_KEYS:
                raise Damaged(f"its metadata has more than {_MAX_METADATA_KEYS} keys")

    def _check_tiling(self) -> None:
        end = self._start
        spans = [(each.offset, each.type.nbytes, name) for name, each in self.entries.items()]
        for offset, nbytes, name in sorted(spans):
            if offset != end:
                fault = "overlaps another" if offset < end else "follows a hole"
                raise Damaged(f"array {name!r:.80} {fault}")
            end += nbytes
        if end != self._source.size:
            fault = "it is truncated" if end > self._source.size else "it has bytes to spare"
            raise Damaged(f"{fault}: its header describes {end} bytes, of {self._source.size}")


def _entry(fields: Any, start: int) -> Entry:
    match fields:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [begin, end]} if (
            type(begin) is type(end) is int and 0 <= begin <= end
        ):
            pass
        case _:
            raise Damaged("it needs a dtype, a shape, and two data_offsets in order")
    if code not in _DTYPES and code not in _PACKED_BITS:
        raise Damaged(f"{code!r:.40} is no dtype of safetensors")
    kind = checked_type(as_dtype(_DTYPES.get(code, "uint8")), tuple(shape))
    if kind.size * _PACKED_BITS.get(code, 8 * kind.dtype.itemsize) != 8 * (end - begin):
        raise Damaged(f"{code} of shape {shape} does not fill its {end - begin} bytes exactly")
    return Entry(
        kind._replace(shape=(end - begin,)) if code in _PACKED_BITS else kind, start + begin
    )


def write_safetensors(write: Write, draft: Draft) -> None:
    # Widest first, so that each array is aligned for a reader that maps the file.
    names = sorted(draft.tensors, key=lambda name: -draft.tensors[name].type.dtype.itemsize)
    write(_header(draft, names))
    for name in names:
        kind, fetch = draft.tensors[name]
        write_elements(write, fetch(), draft.budget, swap=kind.dtype.byteorder == ">")


def _header(draft: Draft, names: Sequence[str]) -> bytes:
    if METADATA in draft.tensors:
        raise InvalidArgumentError(f"no array may be named {METADATA!r}; pass metadata=")
    if len(draft.metadata or ()) > _MAX_METADATA_KEYS:
        raise InvalidArgumentError(f"metadata may have at most {_MAX_METADATA_KEYS} keys")
    members, end = {}, 0
    for name in names:
        kind = draft.tensors[name].type
        if (code := _CODES.get(kind.dtype.name)) is None:
            raise InvalidArgumentError(
                f"safetensors has no dtype for {name!r:.80}, which is {kind.dtype}; "
                "convert it, or save to .npz"
            )
        span = (end, end := end + kind.nbytes)
        members[name] = _member(name, {"dtype": code, "shape": kind.shape, "data_offsets": span})
    first = [] if draft.metadata is None else [_member(METADATA, draft.metadata)]
    text = b"{%s}" % b",".join([*first, *(members[name] for name in draft.tensors)])
    text += b" " * (-len(text) % _LENGTH_BYTES)
    if len(text) > MAX_HEADER_BYTES:
        raise InvalidArgumentError(
            f"the header would take {len(text)} bytes, and the most is {MAX_HEADER_BYTES}"
        )
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text


def _member(name: str, value: object) -> bytes:
    return json.dumps({name: value}, ensure_ascii=False, separators=(",", ":"))[1:-1].encode()
