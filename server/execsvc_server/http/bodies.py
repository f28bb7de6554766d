"""Work on a body that grows with its size, and so moves to a thread when it is large."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.errors import InvalidArgumentError
from execsvc_server.daemon import Daemon
from execsvc_server.http.json_text import read_object
from execsvc_server.http.reader import HttpRequest
from execsvc_server.http.responses import Response, too_large
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.runtime.jobs import Steps

T = TypeVar("T")

ON_LOOP_BYTES = 2**16
"""This much JSON or deflate takes a millisecond or two."""

_PARSED_BYTES_PER_BYTE = 8
_INFLATE_STEP_BYTES = 2**22
_FED_BYTES = 2**14
_LEAST_WORTH_COMPRESSING = 1024
_SAMPLE_BYTES = 2048
_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}


def sized(daemon: Daemon, nbytes: int, work: Callable[[], T]) -> Steps[T]:
    if nbytes <= ON_LOOP_BYTES:
        return work()
    return (yield from daemon.body_threads.run(work))


def parsing(
    daemon: Daemon, memory: Budget, json_bytes: int, nbytes: int, work: Callable[[], T]
) -> Steps[T]:
    """Like `sized`, for work that turns JSON into Python's objects, which are far larger."""
    if nbytes <= ON_LOOP_BYTES:
        return work()
    charge = Charge(memory, json_bytes * _PARSED_BYTES_PER_BYTE, "parsing the JSON")
    return (yield from daemon.body_threads.run(work, charge))


def json_body(daemon: Daemon, request: HttpRequest) -> Steps[dict[str, Any]]:
    yield from inflate(daemon, request)
    size = len(request.body)
    return (
        yield from parsing(daemon, request.memory, size, size, lambda: read_object(request.body))
    )


def inflate(daemon: Daemon, request: HttpRequest) -> Steps[None]:
    """Replace a compressed body, a step at a time so that neither limit is passed by much."""
    if (encoding := request.head.encoding) is None:
        return
    limit, body = daemon.settings.max_request_bytes, bytearray()
    inflater = _Inflater(encoding, request.body)
    while not inflater.done:
        most = min(_INFLATE_STEP_BYTES if inflater.used else ON_LOOP_BYTES, limit + 1)
        piece = yield from sized(daemon, most, functools.partial(inflater.read, most))
        if len(body) + len(piece) > limit:
            raise too_large("the body, once decompressed,", limit)
        request.charges.append(Charge(request.memory, len(piece), "the decompressed body"))
        body += piece
    request.body = body


def compressed(daemon: Daemon, response: Response, encoding: str | None) -> Steps[Response]:
    if encoding is None or (size := sum(map(len, response.pieces))) < _LEAST_WORTH_COMPRESSING:
        return response
    # Most libraries accept gzip unasked, and raw floats would take long to shrink by a tenth.
    largest = max(response.pieces, key=len)
    start = max(0, len(largest) - _SAMPLE_BYTES) // 2
    sample = largest[start : start + _SAMPLE_BYTES]
    if len(zlib.compress(sample, 1)) > 0.8 * len(sample):
        return response
    pieces = yield from sized(daemon, size, lambda: _deflated(response.pieces, encoding))
    headers = response.headers + b"Content-Encoding: %s\r\n" % encoding.encode()
    return Response(response.status, headers + b"Vary: Accept-Encoding\r\n", pieces)


def _deflated(pieces: list[bytes], encoding: str) -> list[bytes]:
    deflater = zlib.compressobj(1, wbits=_WINDOW_BITS[encoding])
    return [*map(deflater.compress, pieces), deflater.flush()]


class _Inflater:
    def __init__(self, encoding: str, data: bytes | bytearray) -> None:
        self.used = 0
        self._encoding = encoding
        self._data = memoryview(data)
        self._stream = zlib.decompressobj(_WINDOW_BITS[encoding])

    @property
    def done(self) -> bool:
        return self._stream.eof and self.used == len(self._data)

    def read(self, most: int) -> bytearray:
        """Stop at `most` bytes of output, or about as many of input."""
        output, stop = bytearray(), self.used + most
        while len(output) < most and self.used < stop and not self.done:
            output += self._step(most - len(output))
        return output

    def _step(self, most: int) -> bytes:
        if self._stream.eof:  # A gzip file may have several members.
            self._stream = zlib.decompressobj(_WINDOW_BITS[self._encoding])
        stream, given = self._stream, self._data[self.used : self.used + _FED_BYTES]
        try:
            piece = stream.decompress(given, most)
        except zlib.error as error:
            raise InvalidArgumentError(f"the body is not {self._encoding}: {error}") from None
        if not (given or piece or stream.eof):
            raise InvalidArgumentError(f"the body's {self._encoding} stream is cut short")
        self.used += len(given) - len(stream.unused_data if stream.eof else stream.unconsumed_tail)
        return piece
