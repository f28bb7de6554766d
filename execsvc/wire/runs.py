"""Small bodies of one length, which travel together with no Python for each."""

import numpy as np

from execsvc.wire.frames import Message, ProtocolError

LONGEST_RUN = 512
"""Looking for a run costs this much at most, even where each turns out short."""
_WORTH_NUMPY = 32


class Run:
    __slots__ = ("data", "length", "nbytes")

    def __init__(self, data: object, length: object) -> None:
        if type(data) is not bytes or type(length) is not int or not 0 < length <= len(data):
            raise ProtocolError("a run needs a count, and a byte or more for each body")
        if len(data) % length:
            raise ProtocolError(f"a run of {len(data)} bytes cannot hold {length} bodies")
        self.data, self.length = data, length
        self.nbytes = len(data) // length
        """Of each body."""

    def bodies(self) -> list[bytes]:
        return _cut(self.data, self.length, self.nbytes, 0, self.nbytes)


def join_frames(message: Message, data: bytes, start: int, stop: int) -> tuple[Message, int]:
    """Join the frames that follow `data[start:stop]` and differ from it only in their last bin.

    Frames that begin with the same bytes hold the same fields, so they need no decoding.
    """
    size, nbytes = stop - start, len(message[-1])
    head = data[start : stop - nbytes]
    count = min((len(data) - start) // size, LONGEST_RUN)
    may_be_long = count > _WORTH_NUMPY and data.startswith(head, start + _WORTH_NUMPY * size)
    if not (may_be_long and nbytes):
        bodies = [message[-1]]
        while stop + size <= len(data) and data.startswith(head, stop):
            stop += size
            bodies.append(data[stop - nbytes : stop])
        return (*message[:-1], bodies), stop
    heads = np.ndarray((count,), f"S{len(head)}", data, start, (size,))
    count = int((heads != head).argmax()) or count
    return (*message[:-1], _cut(data, count, nbytes, stop - nbytes, size)), start + count * size


def _cut(data: bytes, count: int, nbytes: int, start: int, stride: int) -> list[bytes]:
    bodies: list[bytes] = np.ndarray((count,), f"V{nbytes}", data, start, (stride,)).tolist()
    return bodies
