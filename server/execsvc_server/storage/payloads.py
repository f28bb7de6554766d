"""Large bodies, appended to numbered files. Which parts are in use is the database's to know."""

import contextlib
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from execsvc_server.storage import disk
from execsvc_server.storage.folder import make_folder, sync_path
from execsvc_server.storage.records import Damaged, InFile

FILE_BYTES = 64 * 2**20
BLOCK_BYTES = 4096
"""Bodies share no block, so a torn write harms no earlier one, and each can be freed alone."""

_NAME = re.compile(r"(\d{10,})\.bin", re.ASCII)

Body = bytes | memoryview


class _End(NamedTuple):
    file: int
    offset: int


def checksum_of(layout: bytes, body: Body) -> int:
    return zlib.crc32(body, zlib.crc32(layout))


def list_files(path: Path) -> list[int]:
    names = os.listdir(path) if path.exists() else []
    return sorted(int(match[1]) for name in names if (match := _NAME.fullmatch(name)))


class PayloadFiles:
    """Each queue appends to a file of its own. No descriptor is held between calls."""

    def __init__(self, path: Path, last_in_use: int) -> None:
        make_folder(path)
        self._path = path
        self._last_file = max([last_in_use, *list_files(path)])
        self._ends: dict[int, _End] = {}
        self._unconfirmed: list[tuple[int, _End]] = []

    def append(self, queue: int, items: Sequence[tuple[bytes, Body]]) -> list[InFile]:
        """Write and sync bodies, each given after its layout. Follow with `confirm` or `undo`."""
        places: list[InFile] = []
        while len(places) < len(items):
            end = self._ends.get(queue)
            if end is None or end.offset >= FILE_BYTES:
                self._last_file += 1
                end = _End(self._last_file, 0)
            places += self._append_at(queue, end, items[len(places) :])
        return places

    def confirm(self) -> None:
        self._unconfirmed.clear()

    def undo(self) -> None:
        """Free all that was appended since the last `confirm`."""
        while self._unconfirmed:
            queue, end = self._unconfirmed.pop()
            self._ends.pop(queue, None)
            with contextlib.suppress(OSError):
                if end.offset == 0:
                    self.delete(end.file)
                else:
                    os.truncate(self._name(end.file), end.offset)
                    self._ends[queue] = end

    def is_growing(self, file: int) -> bool:
        return any(end.file == file and end.offset < FILE_BYTES for end in self._ends.values())

    def forget(self, queue: int) -> None:
        self._ends.pop(queue, None)

    def delete(self, file: int) -> None:
        self._ends = {queue: end for queue, end in self._ends.items() if end.file != file}
        self._name(file).unlink(missing_ok=True)

    def keep_only(self, file: int, extents: Sequence[tuple[int, int]]) -> None:
        """Free the blocks outside these starts and lengths, where the file system can."""
        with self._open(file, os.O_WRONLY) as descriptor:
            free_from = 0
            for start, length in [*extents, (_round_up(os.fstat(descriptor).st_size), 0)]:
                if start > free_from:
                    disk.punch_hole(descriptor, free_from, start - free_from)
                free_from = _round_up(start + length)

    def read(self, place: InFile, layout: bytes, target: memoryview) -> Damaged | None:
        name = f"payload file {self._name(place.file)}"
        try:
            is_whole = self._fill(place, target)
        except FileNotFoundError:
            return Damaged(f"{name} is missing")
        except OSError as error:
            if error.errno not in disk.UNREADABLE:
                raise
            return Damaged(f"{name} cannot be read: {error.strerror}")
        if not is_whole:
            return Damaged(f"{name} is cut short")
        if checksum_of(layout, target) != place.checksum:
            return Damaged(f"its bytes in {name} fail their checksum")
        return None

    def _fill(self, place: InFile, target: memoryview) -> bool:
        with self._open(place.file, os.O_RDONLY) as descriptor:
            return disk.read_at(descriptor, target, place.offset) == len(target)

    def _append_at(
        self, queue: int, end: _End, items: Sequence[tuple[bytes, Body]]
    ) -> list[InFile]:
        """Write the first of `items`, and as many more as the file has room for."""
        places = []
        offset = end.offset
        self._unconfirmed.append((queue, end))
        with self._open(end.file, os.O_WRONLY | os.O_CREAT) as descriptor:
            is_new_file = os.fstat(descriptor).st_size == 0
            for layout, body in items:
                disk.write_at(descriptor, memoryview(body), offset)
                # The disk works on this body while its checksum is taken and the next is copied.
                disk.start_writing(descriptor, offset, len(body))
                places.append(InFile(end.file, offset, checksum_of(layout, body)))
                offset = _round_up(offset + len(body))
                if offset >= FILE_BYTES:
                    break
            disk.sync_data(descriptor)
        if is_new_file:
            sync_path(self._path)
        self._ends[queue] = _End(end.file, offset)
        return places

    @contextlib.contextmanager
    def _open(self, file: int, flags: int) -> Iterator[int]:
        descriptor = os.open(self._name(file), flags, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _name(self, file: int) -> Path:
        return self._path / f"{file:010d}.bin"


def _round_up(offset: int) -> int:
    return -(-offset // BLOCK_BYTES) * BLOCK_BYTES
