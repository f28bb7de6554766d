"""The one Trio task that serves every native connection.

A turn of Trio's scheduler costs more than several messages do. So this task keeps its own set of
sockets, serves all that are ready at each wake-up, and goes back to Trio once per time slice.
"""

import contextlib
import logging
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable

import numpy as np
import trio

from execsvc_server.runtime.timers import Callback, Timer, Timers

logger = logging.getLogger("execsvc")

READABLE = selectors.EVENT_READ
WRITABLE = selectors.EVENT_WRITE

_SLICE_SECONDS = 0.004
# The next request usually follows an answer at once, so wait for it here rather than in Trio.
_LINGER_SECONDS = 0.001


class Reactor:
    def __init__(self) -> None:
        self.worked = trio.Event()
        """Set after each slice. Whoever waits for work puts a new event here."""
        self._selector = selectors.DefaultSelector()
        self._timers = Timers()
        self._soon: deque[Callback] = deque()
        self._flushes: list[Callback] = []
        self._bell_rung = False
        self._bell, self._bell_push = socket.socketpair()
        self._bell.setblocking(False)
        self._bell_push.setblocking(False)
        self.watch(self._bell.fileno(), READABLE, self._silence_bell)

    def watch(self, descriptor: int, events: int, callback: Callable[[int], None]) -> None:
        """Call back with the ready events. No events means stop watching."""
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)
        if events:
            self._selector.register(descriptor, events, callback)

    def soon(self, callback: Callback) -> None:
        self._soon.append(callback)

    def at_end_of_turn(self, callback: Callback) -> None:
        """Run after everything that is ready now, so that all its replies share one write."""
        self._flushes.append(callback)

    def later(self, seconds: float, callback: Callback) -> Timer:
        return self._timers.add(trio.current_time() + seconds, callback)

    def post(self, callback: Callback) -> None:
        self._soon.append(callback)
        if not self._bell_rung:
            self._bell_rung = True
            with contextlib.suppress(OSError):
                self._bell_push.send(b"\0")

    def in_thread(self, work: Callback, then: Callback) -> None:
        def run() -> None:
            with np.errstate(all="ignore"):
                _survive(work)

        trio.lowlevel.start_thread_soon(run, lambda _: self.post(then), name="execsvc worker")

    async def run(self) -> None:
        # NaN and infinity are results like any other, and nobody would read the warnings.
        with self._selector, self._bell, self._bell_push, np.errstate(all="ignore"):
            while True:
                if self._soon or self._flushes:
                    await trio.lowlevel.checkpoint()
                else:
                    with trio.move_on_at(self._timers.next_time()):
                        await trio.lowlevel.wait_readable(self._selector)
                self._work_for_a_slice()
                self.worked.set()

    def _work_for_a_slice(self) -> None:
        end = time.monotonic() + _SLICE_SECONDS
        patience = 0.0
        while True:
            ready = self._selector.select(patience)
            for key, events in ready:
                try:
                    key.data(events)
                except Exception:
                    logger.exception("internal error")
            self._finish_turn()
            if (patience and not ready) or time.monotonic() > end:
                return
            patience = 0.0 if self._soon or self._flushes else _LINGER_SECONDS

    def _finish_turn(self) -> None:
        for _ in range(len(self._soon)):
            _survive(self._soon.popleft())
        if self._timers.live:
            for callback in self._timers.due(trio.current_time()):
                _survive(callback)
        if self._flushes:
            flushes, self._flushes = self._flushes, []
            for callback in flushes:
                _survive(callback)

    def _silence_bell(self, _events: int) -> None:
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(4096)
        self._bell_rung = False


def _survive(callback: Callback) -> None:
    """A bug in one client's work must not take the other clients' items down with the daemon."""
    try:
        callback()
    except Exception:
        logger.exception("internal error")
