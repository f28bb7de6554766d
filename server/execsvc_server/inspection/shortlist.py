"""Keeps the rows that matter most, so that a snapshot has a bounded size."""

import heapq
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgpack

from execsvc_server.inspection.pacing import Pace
from execsvc_server.runtime.jobs import Steps

T = TypeVar("T")
Row = TypeVar("Row")

_MOST_ROWS = 200
_MOST_BYTES = 2**17
_LONGEST_TEXT = 1000


class Shortlist(Generic[T]):
    def __init__(self) -> None:
        self.offered = 0
        self._heap: list[tuple[tuple[float, ...], int, T]] = []

    def offer(self, thing: T, *rank: float) -> None:
        """The highest ranks stay, and of equal ones the earliest."""
        self.offered += 1
        keep = heapq.heappush if len(self._heap) < _MOST_ROWS else heapq.heappushpop
        keep(self._heap, (rank, -self.offered, thing))

    def rows(self, pace: Pace, describe: Callable[[T], Row]) -> Steps[list[Row]]:
        rows, room = [], _MOST_BYTES
        for _, _, thing in sorted(self._heap, reverse=True):
            yield from pace.pause()
            row = describe(thing)
            _tidy(row)
            room -= len(msgpack.packb(row))
            if room < 0:
                break
            rows.append(row)
        return rows


def _tidy(row: Any) -> None:
    """An error's text may be long, or hold a path that is not Unicode."""
    for key, value in row.items():
        if isinstance(value, str):
            row[key] = value[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()
