"""A root at a URL, through fsspec."""

import os
from typing import IO, Any

import fsspec

from execsvc.errors import (
    AbortedError,
    FailedPreconditionError,
    InvalidArgumentError,
    UnimplementedError,
    missing_extra,
)
from execsvc_server.files.failures import cannot_promise
from execsvc_server.files.paths import joined
from execsvc_server.files.remote.block_cache import FETCH_BYTES, BlockCache, Version
from execsvc_server.files.remote.calls import Caller
from execsvc_server.files.remote.files import CachedFile, SpooledFile, StagedUpload, Upload
from execsvc_server.files.remote.s3 import S3Store
from execsvc_server.files.remote.store import Changed, Entry, Store
from execsvc_server.files.root import Info
from execsvc_server.settings import Settings, values
from execsvc_server.settings.roots import DeclaredRoot

_OWN_OPTIONS: dict[str, tuple[Any, str]] = {
    "call_timeout": (values.parse_time, "30s"),
    "max_upload_bytes": (values.parse_size, "64GiB"),
}
_S3 = ("s3", "s3a")
# These stand for other file systems, in which nothing would keep a path inside the root.
_WRAPPERS = ("dir", "generic", "reference", "asyncwrapper", "async_wrapper", "cached")
_CALLS_AT_ONCE = 64


def open_cache(settings: Settings) -> BlockCache:
    return BlockCache(settings.file_cache_bytes, settings.file_staleness, settings.file_block_bytes)


def open_root(name: str, declared: DeclaredRoot, writable: bool, cache: BlockCache) -> "RemoteRoot":
    """Nothing is sent yet."""
    options = dict(declared.options)
    timeout, max_upload_bytes = (_take_option(name, options, key) for key in _OWN_OPTIONS)
    protocol = declared.location.partition("://")[0]
    kind = _file_system(name, protocol)
    if protocol in _S3:
        store: Store = S3Store(name, kind, declared.location, options, timeout)
    else:
        store = Store(name, kind, declared.location, options)
    if "http" in store.protocols and (writable or set("?#") & set(declared.location)):
        raise InvalidArgumentError(
            f"the root {name!r} is on a web server, so it must be a read_root, with no ? or #"
        )
    # The others, such as FTP, may have one connection that threads cannot share.
    caller = Caller(name, timeout, _CALLS_AT_ONCE if kind.async_impl else 1)
    return RemoteRoot(name, writable, store, caller, cache, max_upload_bytes)


def _take_option(root: str, options: dict[str, Any], key: str) -> Any:
    parse, default = _OWN_OPTIONS[key]
    try:
        if (value := parse(options.pop(key, default), "")) <= 0:
            raise InvalidArgumentError("it must be above 0")
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"bad {key} in the root {root!r}: {error}") from None
    return value


def _file_system(root: str, protocol: str) -> Any:
    if protocol in _WRAPPERS or protocol.endswith("cache"):
        raise InvalidArgumentError(
            f"the root {root!r} names {protocol}://, which wraps another file system; name that one"
        )
    try:
        return fsspec.get_filesystem_class(protocol)
    except ValueError:
        raise InvalidArgumentError(
            f"the root {root!r} names {protocol}://, which fsspec does not know"
        ) from None
    except ImportError as error:
        if protocol in _S3:
            raise missing_extra("s3", f"the root {root!r}") from None
        raise UnimplementedError(f"the root {root!r} needs another package: {error}") from None


class RemoteRoot:
    folder = None

    def __init__(
        self,
        name: str,
        writable: bool,
        store: Store,
        caller: Caller,
        cache: BlockCache,
        max_upload_bytes: int,
    ) -> None:
        self.name = name
        self.writable = writable
        self.cache = cache
        self.max_upload_bytes = max_upload_bytes
        self.place = store.place
        self._store = store
        self._call = caller

    def entry(self, path: str) -> Entry:
        return self._call(lambda: self._store.entry(path))

    def stat(self, path: str) -> Info:
        return self.entry(path).info

    def list(self, path: str) -> dict[str, Info]:
        entries = self._call(lambda: self._store.entries(path))
        return {name: entry.info for name, entry in entries.items()}

    def tree(self, path: str) -> dict[str, Entry]:
        return self._call(lambda: self._store.tree(path))

    def open_read(self, path: str) -> CachedFile | SpooledFile:
        # With a block missing, a remembered version might fail at once for being out of date.
        version = self.cache.whole_version(self.place(path), self.name) or self._version(path)
        return self.spooled(path) if version is None else CachedFile(self, path, version)

    def open_write(self, path: str, mode: str) -> Upload:
        if mode in ("a", "r+"):
            promise = "append to a file" if mode == "a" else "change a part of a file"
            raise cannot_promise(self.name, promise, "write the whole file anew")
        self.check_target(path, mode == "x")
        return Upload(self, path, mode == "x")

    def stage(self, path: str, exclusive: bool = False) -> StagedUpload:
        if not self._store.replaces_atomically:
            raise cannot_promise(self.name, "replace a file atomically")
        self.check_target(path, exclusive)
        return StagedUpload(self, path, exclusive)

    def rename(self, source: str, target: str, overwrite: bool) -> None:
        raise cannot_promise(self.name, "rename atomically", "copy the file, and delete it")

    def makedirs(self, path: str) -> None:
        if (kind := self._kind_of(path)) is None:
            self._call(lambda: self._store.make_folder(path), changes=True)
        elif kind != "directory":
            raise FileExistsError(path)

    def delete(self, path: str) -> None:
        is_folder = self.stat(path).kind == "directory"
        remove = self._store.remove_folder if is_folder else self._store.remove_file
        try:
            self._call(lambda: remove(path), changes=True)
        finally:
            self.cache.forget(self.place(path))

    def sweep(self) -> None:
        """Nothing is ever staged on the server."""

    # For its open files, and for models

    def fetch(self, path: str, version: Version, start: int, end: int) -> bytes:
        def fetch() -> bytes:
            try:
                return self._store.fetch(path, version, start, end)
            except (Changed, FileNotFoundError):
                self.cache.forget(version.url)
                raise AbortedError(
                    f"{joined(self.name, path)!r} was changed or deleted while it was open; "
                    "open it again"
                ) from None

        return self._call(fetch, end - start)

    def download(self, path: str, file: IO[bytes]) -> None:
        """Past the cache, which it would only flush."""
        if (version := self._version(path)) is None:
            self._call(lambda: self._store.download(path, file), self.stat(path).size)
        else:
            for start in range(0, version.size, FETCH_BYTES):
                file.write(self.fetch(path, version, start, min(version.size, start + FETCH_BYTES)))
        file.flush()

    def spooled(self, path: str) -> SpooledFile:
        copy = SpooledFile()
        try:
            self.download(path, copy.spool)
        except BaseException:
            copy.close()
            raise
        return copy

    def upload(self, path: str, file: IO[bytes], exclusive: bool) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        try:
            self._call(lambda: self._store.upload(path, file, size, exclusive), size, changes=True)
        finally:
            self.cache.forget(self.place(path))

    def check_target(self, path: str, exclusive: bool) -> None:
        if exclusive and not self._store.creates_exclusively:
            raise cannot_promise(self.name, "create a file only if it is missing")
        kind = self._kind_of(path)
        if exclusive and kind is not None:
            raise FileExistsError(path)
        if kind == "directory":
            raise IsADirectoryError(path)

    def _kind_of(self, path: str) -> str | None:
        try:
            return self.stat(path).kind
        except FileNotFoundError:
            return None

    def _version(self, path: str) -> Version | None:
        info, tag = self.entry(path)
        if info.kind != "file":
            it_is = "a directory" if info.kind == "directory" else "not a regular file"
            raise FailedPreconditionError(f"{joined(self.name, path)!r} is {it_is}")
        return None if tag is None else Version(self.place(path), self.name, tag, info.size)
