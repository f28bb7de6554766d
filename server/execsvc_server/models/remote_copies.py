"""Local copies of the models in remote roots, since what runs a model needs real files."""

import mmap
import os
import posixpath
import re
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from execsvc.errors import InvalidArgumentError, NotFoundError
from execsvc_server.files.failures import translated
from execsvc_server.files.paths import joined
from execsvc_server.files.remote.root import RemoteRoot
from execsvc_server.files.remote.store import is_plain_name
from execsvc_server.models.code_guard import is_code, is_python
from execsvc_server.models.scratch import scratch_folder
from execsvc_server.models.sources import Plan

# An entry of TensorProto.external_data (field 13) whose key is "location", up to its value.
_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\0-\x7f]\x0a\x08location\x12([\x80-\xff]?[\0-\x7f])")


@dataclass(frozen=True, slots=True)
class RemoteSource:
    """One file, as version 1."""

    root: RemoteRoot
    path: str
    config: Mapping[str, Any]

    def read(self) -> Plan:
        shown = joined(self.root.name, self.path)
        with translated(f"reading {shown!r}"):
            entry = self.root.entry(self.path)
        if entry.info.kind != "file":
            raise NotFoundError(f"there is no file {shown}")
        return Plan(self.config, {1: self.path}, {1: entry})


class RemoteCopy:
    """Made once, so a restarted worker gets the same files. It goes with the last reference."""

    def __init__(self, root: RemoteRoot, path: str) -> None:
        self._root = root
        self._folder, self._file = posixpath.split(path)
        self._lock = threading.Lock()
        self._copy: tempfile.TemporaryDirectory[str] | None = None

    def local_path(self) -> str:
        with self._lock:
            if self._copy is None:
                copy = scratch_folder("model")
                try:
                    self._fill(copy.name)
                except BaseException:
                    copy.cleanup()
                    raise
                self._copy = copy
            return self._path_in(self._copy.name, self._file)

    def _fill(self, copy: str) -> None:
        self._download(copy, self._file)
        for name in sorted(self._companions(self._path_in(copy, self._file)) - {self._file}):
            self._download(copy, name)

    def _companions(self, model: str) -> set[str]:
        if is_python(model):
            with translated(f"listing {joined(self._root.name, self._folder)!r}"):
                return set(self._root.tree(self._folder))
        return set() if is_code(model) else _external_data(model)

    def _download(self, copy: str, name: str) -> None:
        path, target = joined(self._folder, name), self._path_in(copy, name)
        with translated(f"fetching {joined(self._root.name, path)!r}"):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(target, "wb") as file:
                self._root.download(path, file)

    def _path_in(self, copy: str, name: str) -> str:
        return joined(copy, self._root.name, self._folder, name)


def _external_data(model: str) -> set[str]:
    """Searched for, since parsing would need the onnx package and the whole model in memory."""
    names: set[str] = set()
    if not os.path.getsize(model):
        return names
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for end, varint in [(match.end(), match[1]) for match in _LOCATION.finditer(data)]:
            length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(varint))
            names.add(posixpath.normpath(data[end : end + length].decode(errors="replace")))
    for name in names:
        if not all(map(is_plain_name, name.split("/"))):
            raise InvalidArgumentError(f"its external data {name!r:.200} is outside its folder")
    return names
