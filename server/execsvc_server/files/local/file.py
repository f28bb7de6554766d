"""An open file of a local root."""

import os

from execsvc_server.files.local.walking import sync_folder
from execsvc_server.files.root import Bytes
from execsvc_server.storage import disk


class LocalFile:
    def __init__(self, descriptor: int, folder: int | None = None) -> None:
        """Takes both descriptors over. `folder` holds a name that may not be on disk yet."""
        self.fileno = descriptor
        self._folder = folder

    @property
    def size(self) -> int:
        return os.fstat(self.fileno).st_size

    def readinto_at(self, buffer: memoryview, offset: int) -> int:
        return disk.read_at(self.fileno, buffer, offset)

    def write_at(self, data: Bytes, offset: int) -> None:
        disk.write_at(self.fileno, memoryview(data), offset)

    def truncate(self, size: int) -> None:
        os.ftruncate(self.fileno, size)

    def flush(self) -> None:
        """The system has every write already."""

    def sync(self) -> None:
        disk.sync(self.fileno)
        if self._folder is not None:
            sync_folder(self._folder)

    def close(self) -> None:
        descriptor, self.fileno = self.fileno, -1
        if descriptor >= 0:
            if self._folder is not None:
                os.close(self._folder)
            os.close(descriptor)


class AppendedFile(LocalFile):
    def write_at(self, data: Bytes, offset: int) -> None:
        """At the end, wherever other writers have moved it."""
        view = memoryview(data)
        while view:
            view = view[os.write(self.fileno, view) :]
