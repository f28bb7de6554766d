"""Writes the log to a descriptor without ever waiting for its reader."""

import collections
import logging
import os
import select
import threading

_MAX_BACKLOG_BYTES = 2**20
_FLUSH_SECONDS = 0.5


class LogSink(logging.Handler):
    """Lines go out at once while there is room, and otherwise through a thread.

    Past a megabyte of backlog they are dropped and counted. O_NONBLOCK is no use here, since
    it would also apply to the shell and to every other process that shares the descriptor.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        # A terminal says that it has room when it has a single byte of it.
        self._tells_room = not os.isatty(descriptor)
        self._changed = threading.Condition()
        self._backlog: collections.deque[bytes] = collections.deque()
        self._backlog_bytes = 0
        self._dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self._encoded(record)
        except Exception as error:
            line = self._remark(f"cannot format a line from {record.name}: {error!r}")
        with self._changed:
            if self._backlog_bytes > _MAX_BACKLOG_BYTES:
                self._dropped += 1
            elif self._backlog:
                self._hold(line)
            elif rest := self._write_what_fits(line):
                self._hold(rest)
                self._start_thread()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._backlog, _FLUSH_SECONDS)

    def _encoded(self, record: logging.LogRecord) -> bytes:
        return self.format(record).encode(errors="backslashreplace") + b"\n"

    def _remark(self, text: str) -> bytes:
        return self._encoded(logging.LogRecord("execsvc", logging.WARNING, "", 0, text, (), None))

    def _hold(self, line: bytes) -> None:
        self._backlog.append(line)
        self._backlog_bytes += len(line)

    def _write_what_fits(self, line: bytes) -> bytes:
        try:
            while line and self._tells_room and self._has_room(0):
                line = line[os.write(self._descriptor, line[: select.PIPE_BUF]) :]
        except BlockingIOError:
            pass
        except OSError:
            return b""  # The reader has gone or the disk is full, and there is nobody to tell.
        return line

    def _has_room(self, milliseconds: int | None) -> bool:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLOUT)
        return bool(poller.poll(milliseconds))

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._write_backlog, name="log", daemon=True).start()
        except RuntimeError:  # No thread is to be had, or the interpreter is exiting.
            self._backlog.clear()
            self._backlog_bytes = 0

    def _write_backlog(self) -> None:
        while True:
            self._write_waiting(self._backlog[0])
            with self._changed:
                self._backlog_bytes -= len(self._backlog.popleft())
                if self._dropped and not self._backlog:
                    text = f"dropped {self._dropped} lines of this log, since nobody was reading it"
                    self._dropped = 0
                    self._hold(self._remark(text))
                if not self._backlog:
                    self._changed.notify_all()
                    return

    def _write_waiting(self, line: bytes) -> None:
        while line:
            try:
                line = line[os.write(self._descriptor, line) :]
            except BlockingIOError:
                self._has_room(None)
            except OSError:
                return
