"""Blocks of remote files in RAM. Its callers are threads."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from execsvc.errors import Error

FETCH_BYTES = 2**24
"""The most that one request asks for, unless a block is larger."""
# What a block's entry weighs, so that tiny files cannot outgrow the limit.
_ENTRY_BYTES = 512

Fetch = Callable[[int, int], bytes]
"""Returns exactly the bytes from a start to an end, of the right version, or raises."""


class Version(NamedTuple):
    """One content of a file. Blocks are filed under it, so two contents cannot mix."""

    url: str
    root: str
    """Two roots may have the same URL on different servers, or with different rights."""
    tag: str
    size: int


class _Block(NamedTuple):
    data: bytes
    asked_at: float


class BlockCache:
    def __init__(
        self,
        max_bytes: int,
        max_age: float,
        block_bytes: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._max_bytes = max_bytes
        self._max_age = max_age
        self._block_bytes = block_bytes
        self._clock = clock
        self._lock = threading.Lock()
        self._blocks: OrderedDict[tuple[Version, int], _Block] = OrderedDict()
        self._held: dict[str, tuple[Version, set[int]]] = {}
        """By URL. Only the version that was fetched last is kept."""
        self._fetching: dict[tuple[Version, int], Future[bytes]] = {}
        self._bytes = self._hits = self._misses = self._fetches = self._evictions = 0

    def read_into(self, version: Version, offset: int, buffer: memoryview, fetch: Fetch) -> int:
        """Fill the buffer, but for the end of the file, and return the count."""
        end, position = min(version.size, offset + len(buffer)), offset
        while position < end:
            first, skipped = divmod(position, self._block_bytes)
            for block in self._run(version, first, (end - 1) // self._block_bytes, fetch):
                piece = memoryview(block)[skipped : skipped + end - position]
                buffer[position - offset : position - offset + len(piece)] = piece
                position, skipped = position + len(piece), 0
        return position - offset

    def whole_version(self, url: str, root: str) -> Version | None:
        """The version of a file that can be read to its end without asking the server."""
        with self._lock:
            if url not in self._held:
                return None
            version, indices = self._held[url]
            if version.root != root or len(indices) * self._block_bytes < version.size:
                return None
            fresh = all(self._is_fresh(self._blocks[version, index]) for index in indices)
            return version if fresh else None

    def forget(self, url: str) -> None:
        """The file has changed. A fetch that is under way still answers, but is not kept."""
        with self._lock:
            self._drop_file(url)
            for key in [key for key in self._fetching if key[0].url == url]:
                del self._fetching[key]

    def stats(self) -> dict[str, int]:
        return {
            "hits": self._hits,
            "misses": self._misses,
            "fetches": self._fetches,
            "evictions": self._evictions,
            "bytes": self._bytes,
            "limit": self._max_bytes,
        }

    def _run(self, version: Version, first: int, last: int, fetch: Fetch) -> list[bytes]:
        """Block `first`, and if it must be fetched, the missing ones that follow it."""
        claimed: dict[int, Future[bytes]] = {}
        with self._lock:
            if (data := self._find(version, first)) is not None:
                self._hits += 1
                return [data]
            if (theirs := self._fetching.get((version, first))) is not None:
                self._hits += 1
            else:
                claimed = self._claim(version, first, last)
        if theirs is None:
            return self._fetch(version, claimed, fetch)
        if (failure := theirs.exception()) is not None:
            raise failure.copy() if isinstance(failure, Error) else failure
        return [theirs.result()]

    def _claim(self, version: Version, first: int, last: int) -> dict[int, Future[bytes]]:
        claimed: dict[int, Future[bytes]] = {}
        most = max(1, FETCH_BYTES // self._block_bytes)
        for index in range(first, min(last + 1, first + most)):
            if (version, index) in self._fetching or self._find(version, index) is not None:
                break
            claimed[index] = self._fetching[version, index] = Future()
        self._misses += len(claimed)
        self._fetches += 1
        return claimed

    def _fetch(
        self, version: Version, claimed: dict[int, Future[bytes]], fetch: Fetch
    ) -> list[bytes]:
        """It runs to its end even if its reader has given up, since others may be waiting."""
        size, asked_at = self._block_bytes, self._clock()
        try:
            data = fetch(min(claimed) * size, min(version.size, (max(claimed) + 1) * size))
            blocks = [data[at * size : (at + 1) * size] for at in range(len(claimed))]
        except BaseException as failure:
            with self._lock:
                for index, future in claimed.items():
                    self._unclaim(version, index, future)
                    future.set_exception(failure)
            raise
        with self._lock:
            for (index, future), block in zip(claimed.items(), blocks, strict=True):
                if self._unclaim(version, index, future):
                    self._keep(version, index, _Block(block, asked_at))
                future.set_result(block)
        return blocks

    def _unclaim(self, version: Version, index: int, future: Future[bytes]) -> bool:
        """Returns False if the file was forgotten meanwhile."""
        if self._fetching.get((version, index)) is not future:
            return False
        del self._fetching[version, index]
        return True

    def _is_fresh(self, block: _Block) -> bool:
        return self._clock() - block.asked_at < self._max_age

    def _find(self, version: Version, index: int) -> bytes | None:
        if (block := self._blocks.get((version, index))) is None:
            return None
        if not self._is_fresh(block):
            self._drop(version, index)
            return None
        self._blocks.move_to_end((version, index))
        return block.data

    def _keep(self, version: Version, index: int, block: _Block) -> None:
        weight = len(block.data) + _ENTRY_BYTES
        if version.url in self._held and self._held[version.url][0] != version:
            self._drop_file(version.url)
        if weight > self._max_bytes:
            return
        while self._bytes + weight > self._max_bytes:
            self._drop(*next(iter(self._blocks)))
            self._evictions += 1
        self._blocks[version, index] = block
        self._held.setdefault(version.url, (version, set()))[1].add(index)
        self._bytes += weight

    def _drop_file(self, url: str) -> None:
        if url in self._held:
            version, indices = self._held[url]
            for index in list(indices):
                self._drop(version, index)

    def _drop(self, version: Version, index: int) -> None:
        self._bytes -= len(self._blocks.pop((version, index)).data) + _ENTRY_BYTES
        indices = self._held[version.url][1]
        indices.remove(index)
        if not indices:
            del self._held[version.url]
