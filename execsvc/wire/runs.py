"""Small bodies of one length, which travel together with no Python for each."""

from typing import NamedTuple

import numpy as np

from execsvc.wire.frames import Message, ProtocolError

LONGEST_RUN = 512
"""Looking for a run costs this much at most, even where each turns out short."""


class Run(NamedTuple):
    data: bytes
    size: int
    nbytes: int
    """Of each body."""

    @classmethod
    def checked(cls, data: object, size: object) -> "Run":
        if type(data) is not bytes or type(size) is not int or not 0 < size <= len(data):
            raise ProtocolError("a run needs a count, and a byte or more for each body")
        if len(data) % size:
            raise ProtocolError(f"a run of {len(data)} bytes cannot hold {size} bodies")
        return cls(data, size, len(data) // size)

    def bodies(self) -> list[bytes]:
        return _cut(self.data, self.size, self.nbytes, 0, self.nbytes)


def join_frames(message: Message, data: bytes, start: int, stop: int) -> tuple[Message, int]:
    """Join the frames that follow `data[start:stop]` and differ from it only in their last bin.

    Frames that begin with the same bytes hold the same fields, so they need no decoding.
    """
    size, nbytes = stop - start, len(message[-1])
    head = data[start : stop - nbytes]
    count = min((len(data) - start) // size, LONGEST_RUN)
    if count < 2 or not nbytes or not data.startswith(head, stop):
        return message, stop
    heads = np.ndarray((count,), f"S{len(head)}", data, start, (size,))
    count = int((heads != head).argmax()) or count
    return (*message[:-1], _cut(data, count, nbytes, stop - nbytes, size)), start + count * size


def _cut(data: bytes, count: int, nbytes: int, start: int, stride: int) -> list[bytes]:
    bodies: list[bytes] = np.ndarray((count,), f"V{nbytes}", data, start, (stride,)).tolist()
    return bodies
