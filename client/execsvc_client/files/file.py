"""An open file's position and buffers. At most one of the two buffers holds anything."""

import io
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from execsvc.checks import check_count
from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError
from execsvc.items.codec import encode
from execsvc.wire.file_messages import MAX_FILE_OFFSET
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core.calls import UnheardCall, request
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, Steps
from execsvc_client.files.moving import download, upload

_READ_AHEAD_BYTES = 2**16


class SeekError(InvalidArgumentError, OSError):
    """An OSError too, which is how zipfile learns that a file is short."""


class Mode(NamedTuple):
    base: str
    """One of r, w, x and a."""
    both_ways: bool
    is_text: bool

    @classmethod
    def parse(cls, mode: object) -> "Mode":
        letters = "".join(sorted(mode, key="rwxa+bt".find)) if isinstance(mode, str) else ""
        if not letters or letters[0] not in "rwxa" or letters[1:] not in _MODE_ENDINGS:
            raise InvalidArgumentError(
                f"mode must be r, w, x or a, with any of + and b, as for open(), not {mode!r:.80}"
            )
        return cls(letters[0], "+" in letters, "b" not in letters)

    def spelt(self, as_text: bool) -> str:
        return self.base + "b" * (not as_text) + "+" * self.both_ways

    @property
    def reads(self) -> bool:
        return self.base == "r" or self.both_ways

    @property
    def writes(self) -> bool:
        return self.base != "r" or self.both_ways


_MODE_ENDINGS = ("", "b", "t", "+", "+b", "+t")


class FileCore(Party):
    def __init__(self, link: Link, path: str, mode: Mode) -> None:
        super().__init__()
        self.link, self.path, self.mode = link, path, mode
        self.id = link.new_ids()
        self.closed = False
        self.holds_up_close = mode.writes
        self.failure: Error | None = None
        """Set once a write may have been lost."""
        self._is_staged = False
        self._position = 0
        self._size = 0
        """As far as this client knows."""
        self._ahead = io.BytesIO()
        """Its own position stands for the file's."""
        self._unsent = bytearray()
        """Ends at the position."""

    def open(self, transaction: int | None, limits: Limits) -> Steps[None]:
        mode = "r+" if self.mode.base == "r" and self.mode.writes else self.mode.base
        try:
            self._size = yield from self._ask("file.open", limits, self.path, mode, transaction)
        except BaseException:
            self.link.tell(("cancel", self.id))
            raise
        self._position = self._size if mode == "a" else 0
        self._is_staged = transaction is not None

    def close_when_dropped(self, holder: object) -> None:
        if not self._is_staged:  # Its transaction closes that one, and must hear how it went.
            self.link.parties[self.id] = self
            self.link.track(holder, self.id)

    def on_dropped(self) -> None:
        link = self.link
        if link.parties.pop(self.id, None) is None:
            return
        if self.failure is not None:
            link.outbox.add(("cancel", self.id))
            return
        self.on_closing()
        if self.mode.writes:
            self._post("file.close")
        else:
            link.outbox.add(("file.close", link.new_ids(), None, None, self.id))

    def on_closing(self) -> None:
        """The file is not closed, since that would put half of it in an object store."""
        empty = bytearray()
        unsent, end, self._unsent = self._unsent, self._position, empty
        if (data := bytes(unsent)) and self.failure is None:
            self._post("file.write", encode(data).layout, data, end - len(data))

    def _post(self, message: str, *fields: Any) -> None:
        self.link.outbox.add(UnheardCall(self.link).message(message, UNLIMITED, self.id, *fields))

    def tell(self) -> int:
        self.check_open()
        return self._position

    def check_open(self) -> None:
        if self.closed:
            raise InvalidArgumentError(f"I/O operation on closed file {self.path!r}")

    def read(self, size: int | None, limits: Limits) -> Steps[bytes]:
        wanted = _how_many(size)
        yield from self._begin_reading(limits)
        start, data = self._position, self._ahead.read(wanted)
        if len(data) < wanted:
            found = io.BytesIO()
            found.write(data)
            missing = max(wanted - len(data), _READ_AHEAD_BYTES)
            yield from self._download(start + len(data), missing, found.write, limits)
            data = found.getvalue()
            self._ahead, data = io.BytesIO(data[wanted:]), data[:wanted]
        self._position = start + len(data)
        return data

    def readinto(self, buffer: Any, limits: Limits) -> Steps[int]:
        target, done = _bytes_of(buffer), 0
        if target.readonly:
            raise InvalidArgumentError("readinto needs a buffer that can be written")

        def take(data: memoryview | bytes) -> None:
            nonlocal done
            target[done : done + len(data)] = data
            done += len(data)

        if len(target) < _READ_AHEAD_BYTES:
            take((yield from self.read(len(target), limits)))
            return done
        yield from self._begin_reading(limits)
        yield from self._download(self._position, len(target), take, limits)
        self._position += done
        return done

    def readline(self, size: int | None, limits: Limits) -> Steps[bytes]:
        wanted = _how_many(size)
        yield from self._begin_reading(limits)
        line = bytearray(self._ahead.readline(wanted))
        while not line.endswith(b"\n") and len(line) < wanted:
            found = io.BytesIO()
            yield from self._download(
                self._position + len(line), _READ_AHEAD_BYTES, found.write, limits
            )
            if not found.tell():
                break
            self._ahead = io.BytesIO(found.getvalue())
            line += self._ahead.readline(wanted - len(line))
        self._position += len(line)
        return bytes(line)

    def write(self, data: Any, limits: Limits) -> Steps[int]:
        self._check_writable()
        view = _bytes_of(data)
        if self.mode.reads:
            self._ahead = io.BytesIO()
        if self.mode.base == "a":
            self._position = self._size
        if len(self._unsent) + len(view) >= INLINE_BYTES:
            yield from self._send_unsent(limits)
        # No call parts the two changes, so `on_closing` in another thread sees both or neither.
        if (count := len(view)) < INLINE_BYTES:
            self._unsent += view
        else:
            yield from self._upload(self._position, view, limits)
        self._position += count
        self._size = max(self._size, self._position)
        return len(view)

    def seek(self, offset: int, whence: int, limits: Limits) -> Steps[int]:
        self.check_open()
        offset = check_count("offset", offset, -MAX_FILE_OFFSET, MAX_FILE_OFFSET)
        check_count("whence", whence, os.SEEK_SET, os.SEEK_END)
        yield from self._send_unsent(limits)
        if whence == os.SEEK_END:
            self._size = yield from self._ask("file.size", limits)
        target = offset + (0, self._position, self._size)[whence]
        if not 0 <= target <= MAX_FILE_OFFSET:
            raise SeekError(f"cannot seek to byte {target} of {self.path!r}")
        if (in_buffer := self._ahead.tell() + target - self._position) >= 0:
            self._ahead.seek(in_buffer)
        else:
            self._ahead = io.BytesIO()
        self._position = target
        return target

    def truncate(self, size: int | None, limits: Limits) -> Steps[int]:
        self._check_writable()
        size = check_count("size", self._position if size is None else size, 0, MAX_FILE_OFFSET)
        yield from self._send_unsent(limits)
        self._ahead = io.BytesIO()
        yield from self._ask("file.truncate", limits, size)
        self._size = size
        return size

    def push(self, message: str, limits: Limits) -> Steps[None]:
        """Flush or sync."""
        self.check_open()
        if self.mode.writes:
            self._check_writable()
            yield from self._send_unsent(limits)
            yield from self._ask(message, limits)

    def close(self, limits: Limits) -> Steps[None]:
        if self.closed:
            return
        try:
            if self.failure is not None:
                raise self.failure.copy()
            # A reader has nothing to lose with its connection.
            if self.mode.writes or self.link.failure is None:
                yield from self._send_unsent(limits)
                yield from self._ask("file.close", limits)
        except BaseException as error:
            self._fail(error)
            self.abandon()
            raise
        self._forget()

    def abandon(self) -> None:
        if not self.closed:
            self._forget()
            self.link.tell(("cancel", self.id))

    def _forget(self) -> None:
        self.closed = True
        self.link.parties.pop(self.id, None)
        self.link.untrack(self.id)

    def _ask(self, message: str, limits: Limits, *fields: Any) -> Steps[Any]:
        return request(self.link, message, limits, self.id, *fields)

    def _check_writable(self) -> None:
        self.check_open()
        if not self.mode.writes:
            raise io.UnsupportedOperation(f"{self.path!r} is not open for writing")
        if self.failure is not None:
            raise self.failure.copy()

    def _begin_reading(self, limits: Limits) -> Steps[None]:
        self.check_open()
        if not self.mode.reads:
            raise io.UnsupportedOperation(f"{self.path!r} is not open for reading")
        yield from self._send_unsent(limits)

    def _download(
        self, start: int, count: int, take: Callable[[memoryview], object], limits: Limits
    ) -> Steps[None]:
        self._ahead = io.BytesIO()  # First, so that a read that fails has moved nothing.
        span = range(start, min(start + count, MAX_FILE_OFFSET))
        return download(self.link, self.id, span, self._size, take, limits)

    def _send_unsent(self, limits: Limits) -> Steps[None]:
        if data := self._unsent:
            self._unsent = bytearray()
            yield from self._upload(self._position - len(data), memoryview(data), limits)

    def _upload(self, offset: int, data: memoryview, limits: Limits) -> Steps[None]:
        try:
            yield from upload(self.link, self.id, offset, data, limits)
        except BaseException as error:
            self._fail(error)
            raise

    def _fail(self, error: BaseException) -> None:
        interrupted = FailedPreconditionError(f"a write to {self.path!r} was interrupted")
        self.failure = error.copy() if isinstance(error, Error) else interrupted


def _how_many(size: int | None) -> int:
    count = -1 if size is None else check_count("size", size, least=-1)
    return MAX_FILE_OFFSET if count < 0 else count


def _bytes_of(data: Any) -> memoryview:
    try:
        view = memoryview(data)
        return view.cast("B") if view.nbytes else memoryview(bytearray())
    except (TypeError, ValueError):
        raise TypeError(
            f"a contiguous bytes-like object is required, not {type(data).__name__}"
        ) from None
