"""Keeps a trace's events until its client reads them."""

import time
from collections import deque
from typing import Any

Record = tuple[str, str, float, float | None, dict[str, Any] | None]
"""A track, a name, a beginning, an end and details. With no end, the details are a counter's."""

_MOST_BUFFERED = 100_000
_LONGEST_TEXT = 320


class Recorder:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.dropped = 0
        self._records: deque[Record] = deque()

    def span(self, track: str, name: str, began: float, args: dict[str, Any] | None = None) -> None:
        """Record something that ends now. Any thread may call this."""
        self._add((track, name, began, time.monotonic(), args))

    def count(self, track: str, **values: int) -> None:
        self._add((track, "", time.monotonic(), None, values))

    def take(self, most: int) -> list[Record]:
        """Return the oldest records, with times in seconds since the trace began."""
        records = self._records
        return [self._for_reader(*records.popleft()) for _ in range(min(most, len(records)))]

    @property
    def has_records(self) -> bool:
        return bool(self._records)

    def _add(self, record: Record) -> None:
        if len(self._records) < _MOST_BUFFERED:
            self._records.append(record)
        else:
            self.dropped += 1

    def _for_reader(
        self, track: str, name: str, began: float, ended: float | None, args: dict[str, Any] | None
    ) -> Record:
        began = max(0.0, began - self.began)
        ended = None if ended is None else ended - self.began
        return track[:_LONGEST_TEXT], name[:_LONGEST_TEXT], began, ended, args
