"""The files below one URL, through what all of fsspec's file systems have."""

import contextlib
import datetime
import errno
import functools
import shutil
import urllib.parse
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from execsvc.errors import InvalidArgumentError, PermissionDeniedError
from execsvc_server.files.failures import cannot_promise
from execsvc_server.files.paths import is_reserved, joined
from execsvc_server.files.remote.block_cache import FETCH_BYTES, Version
from execsvc_server.files.root import Info

_TIME_KEYS = ("LastModified", "mtime", "last_modified", "updated", "modify", "created")
_TAG_KEYS = ("ETag", "etag", "generation", "sha", "blob_id", "CRC", "Last-Modified", *_TIME_KEYS)
_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "memory"}
# Some file system or other reads these as a version, an escape or a separator.
_SPECIAL = "?#%\\"


class Entry(NamedTuple):
    info: Info
    tag: str | None
    """Differs whenever the content does. None if the file system has no such thing."""


FOLDER = Entry(Info("directory", 0, None), None)


class Changed(Exception):
    """The file is no longer the version that was asked for."""


class Store:
    """Its methods may block for ever, and so are only called through a `Caller`."""

    def __init__(self, root: str, kind: Any, url: str, options: Mapping[str, Any]) -> None:
        self.protocols = {kind.protocol} if isinstance(kind.protocol, str) else set(kind.protocol)
        self.replaces_atomically = bool(self.protocols & _OBJECT_STORES)
        self.creates_exclusively = bool(self.protocols & {"s3", "memory"})
        self._root = root
        self._kind = kind
        self._prefix: str = kind._strip_protocol(url).rstrip("/")
        self._options = {**kind._get_kwargs_from_urls(url), **options}

    @functools.cached_property
    def fs(self) -> Any:
        # Either cache would hide what others change, and share state between roots.
        uncached = {"skip_instance_cache": True, "use_listings_cache": False}
        return self._kind(**self._options | uncached)

    def place(self, path: str) -> str:
        """The same for the same file, whichever root it is reached through."""
        return joined(min(self.protocols) + ":", self._prefix.strip("/"), path)

    def entry(self, path: str) -> Entry:
        try:
            return entry_of(self.fs.info(self._checked(path)))
        except FileNotFoundError:
            if path or not self.replaces_atomically:
                raise
            return FOLDER

    def entries(self, path: str) -> dict[str, Entry]:
        if self.entry(path).info.kind == "file" and "http" not in self.protocols:
            raise NotADirectoryError(path)
        try:
            return self._listed(path)
        except FileNotFoundError:
            if path or not self.replaces_atomically:
                raise
            return {}

    def tree(self, path: str) -> dict[str, Entry]:
        """Every file below the folder, by its path from there."""
        files = {}
        for name, entry in self.entries(path).items():
            if entry.info.kind == "file":
                files[name] = entry
            elif entry.info.kind == "directory":
                below = self.tree(joined(path, name))
                files |= {joined(name, inner): each for inner, each in below.items()}
        return files

    def fetch(self, path: str, version: Version, start: int, end: int) -> bytes:
        data: bytes = self.fs.cat_file(self._checked(path), start=start, end=end)
        after = self.entry(path)
        if len(data) == version.size:  # A web server may ignore the range.
            data = data[start:end]
        if (after.tag, after.info.size, len(data)) != (version.tag, version.size, end - start):
            raise Changed
        return data

    def download(self, path: str, file: IO[bytes]) -> None:
        """In one request, for a file whose parts could not be told to belong together."""
        streaming = {"block_size": 0} if "http" in self.protocols else {}
        with self.fs.open(self._checked(path), "rb", **streaming) as source:
            shutil.copyfileobj(source, file)

    def upload(self, path: str, file: IO[bytes], size: int, exclusive: bool) -> None:
        if exclusive:
            self.fs.pipe_file(self._checked(path), file.read(), mode="create")
        elif size <= FETCH_BYTES or "memory" in self.protocols:
            self.fs.pipe_file(self._checked(path), file.read())
        else:
            target = self.fs.open(self._checked(path), "wb")
            try:
                shutil.copyfileobj(file, target)
                target.close()
            except BaseException:
                with contextlib.suppress(Exception):
                    target.discard()
                target.closed = True  # Or its finalizer would publish what it has.
                raise

    def make_folder(self, path: str) -> None:
        self.fs.makedirs(self._checked(path), exist_ok=True)
        try:
            self.entry(path)
        except FileNotFoundError:
            raise cannot_promise(self._root, "keep an empty folder") from None

    def remove_file(self, path: str) -> None:
        self.fs.rm_file(self._checked(path))

    def remove_folder(self, path: str) -> None:
        if self.entries(path):
            raise OSError(errno.ENOTEMPTY, "not empty")
        self.fs.rmdir(self._checked(path))

    def _full(self, path: str) -> str:
        if "http" in self.protocols:
            path = urllib.parse.quote(path)
        elif any(character in path for character in _SPECIAL):
            raise InvalidArgumentError(
                f"a path in the root {self._root!r} cannot hold any of {' '.join(_SPECIAL)}"
            )
        return f"{self._prefix}/{path}" if path else self._prefix or self._kind.root_marker

    def _checked(self, path: str) -> str:
        """A server follows links wherever they lead, so a path may go through none."""
        if not self.replaces_atomically and "http" not in self.protocols:
            parent = ""
            for name in filter(None, path.split("/")):
                if (entry := self._listed(parent).get(name)) is None:
                    break
                if entry.info.kind in ("link", "other"):
                    raise PermissionDeniedError(
                        f"{joined(self._root, path)!r} goes through a link in a remote root"
                    )
                parent = joined(parent, name)
        return self._full(path)

    def _listed(self, path: str) -> dict[str, Entry]:
        folder, found = self._full(path).strip("/"), {}
        is_web = "http" in self.protocols
        for info in self.fs.ls(self._full(path) + "/" * is_web, detail=True):
            parent, _, name = info["name"].strip("/").rpartition("/")
            name = urllib.parse.unquote(name) if is_web else name
            if parent == folder and is_plain_name(name):
                found[name] = entry_of(info)
        return found


def is_plain_name(name: str) -> bool:
    """A store's keys are any text, and may be meant to lead elsewhere."""
    return not (name in ("", ".", "..") or "/" in name or "\0" in name or is_reserved(name))


def entry_of(info: Mapping[str, Any]) -> Entry:
    kind = "link" if info.get("islink") else info["type"]
    if kind != "file":
        return Entry(Info(kind if kind in ("directory", "link") else "other", 0, None), None)
    marks = [str(info[key]) for key in _TAG_KEYS if info.get(key)]
    tag = " ".join(marks) if marks and info.get("size") is not None else None
    return Entry(Info("file", info.get("size") or 0, _modified(info)), tag)


def _modified(info: Mapping[str, Any]) -> float | None:
    for key in _TIME_KEYS:
        if isinstance(moment := info.get(key), datetime.datetime):
            return moment.timestamp()
        if isinstance(moment, int | float):
            return float(moment)
    return None
