"""The one Trio task that serves every native and HTTP connection.

A turn of Trio's scheduler costs more than several messages do. So this task keeps its own set of
sockets, serves all that are ready at each wake-up, and goes back to Trio once per time slice.
"""

import contextlib
import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import trio

from execsvc.spinning import SPIN_SECONDS, Spinner
from execsvc_server.runtime.poller import READABLE, open_poller
from execsvc_server.runtime.timers import Callback, Timer, Timers

if TYPE_CHECKING:
    from execsvc_server.tracing.recorder import Recorder

logger = logging.getLogger("execsvc")

_EVENTS_PER_TURN = 64
_SLICE_SECONDS = 0.01
# The next request usually follows an answer at once, so wait for it here rather than in Trio.
_LINGER_SECONDS = 0.001


class Reactor:
    def __init__(self) -> None:
        self.worked = trio.Event()
        """Set after each slice. Whoever waits for work puts a new event here."""
        self.busy_threads = 0
        self.trace: Recorder | None = None
        self._spinner = Spinner()
        self._poller = open_poller()
        self._watchers: dict[int, Callable[[int], None]] = {}
        self.now = trio.lowlevel.current_clock().current_time
        self._timers = Timers()
        self._soon: deque[Callback] = deque()
        self._flushes: deque[Callback] = deque()
        self._bell_rung = False
        self._bell, self._bell_push = socket.socketpair()
        self._bell.setblocking(False)
        self._bell_push.setblocking(False)
        self.watch(self._bell.fileno(), READABLE, self._silence_bell)

    def watch(self, descriptor: int, events: int, callback: Callable[[int], None]) -> None:
        """Call back with the ready events. No events means stop watching."""
        self.unwatch(descriptor)
        if events:
            self._poller.register(descriptor, events)
            self._watchers[descriptor] = callback

    def unwatch(self, descriptor: int) -> None:
        if self._watchers.pop(descriptor, None) is not None:
            self._poller.unregister(descriptor)

    def soon(self, callback: Callback) -> None:
        self._soon.append(callback)

    def at_end_of_turn(self, callback: Callback) -> None:
        """Run after everything that is ready now, so that all its replies share one write."""
        self._flushes.append(callback)

    def later(self, seconds: float, callback: Callback) -> Timer:
        return self._timers.add(self.now() + seconds, callback)

    def post(self, callback: Callback) -> None:
        self._soon.append(callback)
        if not self._bell_rung:
            self._bell_rung = True
            with contextlib.suppress(OSError):
                self._bell_push.send(b"\0")

    def in_thread(self, work: Callback, then: Callback) -> None:
        def run() -> None:
            try:
                with np.errstate(all="ignore"):
                    work()
            except Exception:
                logger.exception("internal error")

        def returned() -> None:
            self.busy_threads -= 1
            then()

        self.busy_threads += 1
        # With no name, since setting and clearing one costs each hop two system calls.
        trio.lowlevel.start_thread_soon(run, lambda _: self.post(returned))

    async def run(self) -> None:
        # NaN and infinity are results like any other, and nobody would read the warnings.
        with (
            contextlib.closing(self._poller),
            self._bell,
            self._bell_push,
            np.errstate(all="ignore"),
        ):
            while True:
                if self._soon or self._flushes:
                    await trio.lowlevel.checkpoint()
                else:
                    with trio.move_on_at(self._timers.next_time()):
                        await trio.lowlevel.wait_readable(self._poller.fileno())
                self._work_for_a_slice()
                self.worked.set()

    def _work_for_a_slice(self) -> None:
        poll, watchers, soon, timers = self._poller.poll, self._watchers, self._soon, self._timers
        end = time.monotonic() + _SLICE_SECONDS
        patience = 0.0
        while True:
            ready = None
            if patience and not self.busy_threads:  # It would keep taking the GIL from them.
                ready = self._spinner.spin(SPIN_SECONDS, poll, 0, _EVENTS_PER_TURN)
            ready = ready or poll(patience, _EVENTS_PER_TURN)
            try:
                for descriptor, events in ready:
                    if descriptor in watchers:
                        watchers[descriptor](events)
                if soon:
                    for _ in range(len(soon)):
                        soon.popleft()()
                if timers.live and (now := self.now()) >= timers.earliest:
                    for callback in timers.due(now):
                        callback()
                for _ in range(len(self._flushes)):
                    self._flushes.popleft()()
            except Exception:
                # A bug in one client's work must not take the other clients' items with it.
                logger.exception("internal error")
            if (patience and not ready) or time.monotonic() > end:
                return
            patience = 0.0 if soon or self._flushes else _LINGER_SECONDS

    def _silence_bell(self, _events: int) -> None:
        with contextlib.suppress(BlockingIOError):
            self._bell.recv(4096)
        self._bell_rung = False
