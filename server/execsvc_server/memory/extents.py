"""Hands out ranges of an address space, and joins them again when they come back."""

import bisect


class FreeExtents:
    def __init__(self, size: int) -> None:
        self._extents = [(0, size)]

    def take(self, size: int) -> int | None:
        for index, (start, end) in enumerate(self._extents):
            if end - start >= size:
                self._extents[index : index + 1] = [(start + size, end)] * (end - start > size)
                return start
        return None

    def give(self, start: int, size: int) -> None:
        extents, end = self._extents, start + size
        first = last = bisect.bisect(extents, (start, end))
        if first and extents[first - 1][1] == start:
            first -= 1
            start = extents[first][0]
        if last < len(extents) and extents[last][0] == end:
            end = extents[last][1]
            last += 1
        extents[first:last] = [(start, end)]
