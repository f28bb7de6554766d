"""Text over a file's bytes, for the async face. The blocking one has `io.TextIOWrapper`."""

import codecs
import io
import re

from execsvc.checks import check_count
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.files.core import TextOptions
from execsvc_client.files.file import FileCore

_CHUNK_BYTES = 2**14


class TextCore:
    def __init__(self, file: FileCore, options: TextOptions) -> None:
        codec, errors = codecs.lookup(options.encoding or "utf-8"), options.errors or "strict"
        self._file = file
        self._newline = newline = options.newline
        self._line_end = re.compile("\r\n?|\n" if newline == "" else newline or "\n")
        self._encoder = codec.incrementalencoder(errors)
        if file.tell():
            self._encoder.setstate(0)  # No second byte order mark.
        decoder = codec.incrementaldecoder(errors)
        self._decoder = (
            decoder if newline else io.IncrementalNewlineDecoder(decoder, newline is None)
        )
        self._decoded = ""

    def read(self, size: int | None, limits: Limits) -> Steps[str]:
        size = self._begin_reading(size)
        while size < 0 or len(self._decoded) < size:
            if not (yield from self._decode(-1 if size < 0 else max(size, _CHUNK_BYTES), limits)):
                break
        return self._take(len(self._decoded) if size < 0 else size)

    def readline(self, size: int | None, limits: Limits) -> Steps[str]:
        size, more = self._begin_reading(size), True
        while not (end := self._line_end.search(self._decoded)) and more:
            if 0 <= size <= len(self._decoded):
                break
            more = yield from self._decode(max(len(self._decoded), _CHUNK_BYTES), limits)
        count = end.end() if end else len(self._decoded)
        return self._take(count if size < 0 else min(size, count))

    def write(self, text: str, limits: Limits) -> Steps[int]:
        if not isinstance(text, str):
            raise TypeError(f"a text file takes str, not {type(text).__name__}")
        data = self._encoder.encode(text.replace("\n", self._newline or "\n"))
        yield from self._file.write(data, limits)
        return len(text)

    def _begin_reading(self, size: int | None) -> int:
        self._file.check_open()
        return -1 if size is None else check_count("size", size, least=-1)

    def _decode(self, nbytes: int, limits: Limits) -> Steps[bool]:
        data = yield from self._file.read(nbytes, limits)
        self._decoded += self._decoder.decode(data, not data)
        return bool(data)

    def _take(self, count: int) -> str:
        taken, self._decoded = self._decoded[:count], self._decoded[count:]
        return taken
