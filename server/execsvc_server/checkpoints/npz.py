"""NumPy's .npz format: a zip archive of .npy files, stored or deflated."""

import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from execsvc.errors import Error, InvalidArgumentError
from execsvc.items.arrays import Array
from execsvc_server.checkpoints import npy
from execsvc_server.checkpoints.reading import Damaged, Entry, Source, as_entry, check_array_count
from execsvc_server.checkpoints.writing import Draft, Write, write_elements

_PIECE_BYTES = 2**20
_MAX_NAME_BYTES = 4096
_LOCAL_HEADER_BYTES = 30
_ENCRYPTED = 1
_MOST_GROWTH = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
"""Other methods have no such bound, and `zipfile` would expand them all at once."""

_ZIP_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, ValueError, OverflowError, NotImplementedError),
)


class Npz:
    def __init__(self, source: Source) -> None:
        self.metadata: Mapping[str, str] = {}
        self._source = source
        file = _Seekable(source)
        with _blaming("its zip directory"):
            self._archive = zipfile.ZipFile(file)
        file.is_in_directory = False
        self._members = _checked_members(self._archive.infolist(), source.size)
        self.entries = {name: self._entry(name) for name in self._members}

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        blocks = self._source.allocate({name: self.entries[name] for name in names})
        for name, block in blocks.items():
            with self._opened(name) as member:
                member.read(self.entries[name].offset)
                for start in range(0, len(block), _PIECE_BYTES):
                    piece = block.data[start : start + _PIECE_BYTES]
                    piece[:] = _exactly(member, len(piece))
        return {name: as_entry(block, self.entries[name]) for name, block in blocks.items()}

    def _entry(self, name: str) -> Entry:
        with self._opened(name) as member:
            size = self._members[name].file_size
            entry = npy.read_header(lambda _, count: _exactly(member, count), size)
        if entry.type.dtype.names is not None:
            # A deflated header of many fields takes far more memory than the directory told of.
            self._source.make_room_for_header(entry.offset)
        return entry

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        with _blaming(f"array {name!r:.80}"), self._archive.open(self._members[name]) as member:
            yield member


class _Seekable(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self.is_in_directory = True
        self._source = source
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if (at := offset + (0, self._at, self._source.size)[whence]) < 0:
            raise OSError("before the start")  # How `zipfile` learns that a file is short.
        self._at = at
        return at

    def read(self, count: int = -1, /) -> bytes:
        left = self._source.size - self._at
        if (count := left if count < 0 else min(count, left)) <= 0:
            return b""
        if self.is_in_directory:
            self._source.make_room_for_header(count)
        self._at += count
        return self._source.read(self._at - count, count)


@contextlib.contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (Damaged, *_ZIP_FAULTS) as error:
        raise Damaged(f"{part}: {str(error) or 'it is truncated':.300}") from None


def _exactly(member: IO[bytes], count: int) -> bytes:
    if len(data := member.read(count)) != count:
        raise Damaged("it is truncated")
    return data


def _checked_members(listed: Sequence[zipfile.ZipInfo], size: int) -> dict[str, zipfile.ZipInfo]:
    check_array_count(len(listed))
    members: dict[str, zipfile.ZipInfo] = {}
    end = 0
    for member in sorted(listed, key=lambda member: member.header_offset):
        name = member.filename.removesuffix(".npy")
        if name in members:
            raise Damaged(f"it has two arrays named {name!r:.80}")
        if member.compress_type not in _MOST_GROWTH or member.flag_bits & _ENCRYPTED:
            raise Damaged(f"array {name!r:.80} is encrypted, or neither stored nor deflated")
        if member.file_size > member.compress_size * _MOST_GROWTH[member.compress_type]:
            raise Damaged(
                f"array {name!r:.80} claims {member.file_size} bytes, "
                f"which its {member.compress_size} cannot hold"
            )
        start = member.header_offset
        if start < end or (end := start + _LOCAL_HEADER_BYTES + member.compress_size) > size:
            raise Damaged(f"array {name!r:.80} overlaps another, or lies outside the file")
        members[name] = member
    return members


class _Unseekable(io.RawIOBase):
    def __init__(self, write: Write) -> None:
        self._write = write

    def write(self, data: Any, /) -> int:
        self._write(data)
        return len(data)


def write_npz(write: Write, draft: Draft) -> None:
    headers = {_member_name(name): npy.header_of(each.type) for name, each in draft.tensors.items()}
    method = zipfile.ZIP_DEFLATED if draft.compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(_Unseekable(write), "w", method) as archive:
        for (name, header), tensor in zip(headers.items(), draft.tensors.values(), strict=True):
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(header)
                write_elements(member.write, tensor.fetch(), draft.budget)


def _member_name(name: str) -> str:
    """It must not lead out of the folder where somebody unzips the file."""
    leaves = name.startswith("/") or ".." in name.split("/") or "\\" in name
    if leaves or "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
        raise InvalidArgumentError(
            f"{name!r:.80} cannot name an array of an .npz file: it must be a relative path "
            f"of at most {_MAX_NAME_BYTES} bytes, without '..', a backslash or NUL"
        )
    return f"{name}.npy"
