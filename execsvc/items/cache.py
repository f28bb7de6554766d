"""A cache that stays small whatever its keys are."""

from collections.abc import Callable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(Generic[Key, Value]):
    """Bounded in entries and in bytes, and emptied when full.

    Keeping no order of use makes a hit one dict look-up, and lets threads share it without a lock.
    """

    def __init__(self, max_entries: int = 4096, max_bytes: int = 2**20) -> None:
        self._entries: dict[Key, Value] = {}
        self._max_entries = max_entries
        self._max_bytes = max_bytes
        self._nbytes = 0
        self.get: Callable[[Key], Value | None] = self._entries.get

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: Key, value: Value, nbytes: int) -> None:
        if nbytes > self._max_bytes:
            return
        if len(self._entries) >= self._max_entries or self._nbytes + nbytes > self._max_bytes:
            self._entries.clear()
            self._nbytes = 0
        self._entries[key] = value
        self._nbytes += nbytes
