"""Moves a file's bytes in chunks, several at once, so that the two sides copy side by side."""

from collections import deque
from collections.abc import Callable

import numpy as np

from execsvc.items.codec import encode
from execsvc_client.core.calls import Call
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.staging import send_with_body

_CHUNKS_AT_ONCE = 3
_LARGEST_CHUNK = 2**21
_SMALLEST_CHUNK = 2**14


def download(
    link: Link,
    file: int,
    span: range,
    likely: int,
    take: Callable[[memoryview], object],
    limits: Limits,
) -> Steps[None]:
    """Pass on the bytes in `span`, up to the file's end. That is `likely` at this offset."""
    calls: deque[tuple[Call, int]] = deque()
    offset, chunk = span.start, _chunk_bytes(link)
    try:
        while calls or offset < span.stop:
            while offset < span.stop and len(calls) < (_CHUNKS_AT_ONCE if offset <= likely else 1):
                # One byte past the likely end shows that it is the end, without another trip.
                count = min(
                    chunk, span.stop - offset, max(abs(likely - offset) + 1, _SMALLEST_CHUNK)
                )
                calls.append((call := Call(link), count))
                link.send(call.message("file.read", limits, file, offset, count))
                offset += count
            call, count = calls[0]
            yield from call.answer(limits)
            calls.popleft()
            data = np.frombuffer(call.first_item()[1], np.uint8).data
            if len(data) > count:
                raise link.garbled("answer to file.read")
            take(data)
            if len(data) < count:
                return
    finally:
        _withdraw(link, [call for call, _ in calls])


def upload(link: Link, file: int, offset: int, data: memoryview, limits: Limits) -> Steps[None]:
    calls: deque[Call] = deque()
    chunk = _chunk_bytes(link)
    try:
        for start in range(0, len(data), chunk):
            if len(calls) == _CHUNKS_AT_ONCE:
                yield from calls.popleft().answer(limits)
            body = encode(np.frombuffer(data[start : start + chunk], np.uint8))
            steps = send_with_body(link, "file.write", limits, file, body, offset + start)
            calls.append((yield from steps))
        while calls:
            yield from calls.popleft().answer(limits)
    finally:
        _withdraw(link, list(calls))


def _chunk_bytes(link: Link) -> int:
    """Small enough that a daemon with little memory has room for several."""
    assert link.facts is not None
    return max(_SMALLEST_CHUNK, min(_LARGEST_CHUNK, int(link.facts["max_memory"]) // 16))


def _withdraw(link: Link, calls: list[Call]) -> None:
    for call in calls:
        if link.parties.pop(call.id, None) is not None:
            link.tell(("cancel", call.id))
