"""Runs jobs on the reactor for coroutines on gRPC's loop."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any, TypeVar

from execsvc.errors import CancelledError, DeadlineExceededError, Error
from execsvc_server.net.access import STOPPING
from execsvc_server.runtime.jobs import Job, Steps
from execsvc_server.runtime.reactor import Reactor
from execsvc_server.runtime.timers import Timer

T = TypeVar("T")

_Outcome = tuple[asyncio.Future[Any], Any, Error | None]

# The client's clock started first, so its cancellation at a deadline arrives a little early.
_CLOCK_SLACK_SECONDS = 0.05


class Deadline:
    def __init__(self, what: str, seconds: float) -> None:
        self._what = what
        self._seconds = seconds
        self._at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._at - time.monotonic()

    def error(self) -> Error:
        return DeadlineExceededError(f"{self._what} timed out after {self._seconds:.3g} s")

    def watch(self, reactor: Reactor, cancel: Callable[[Error], None]) -> Timer:
        return reactor.later(max(0, self.left), lambda: cancel(self.error()))


def why_abandoned(deadline: Deadline | None) -> Error:
    """gRPC cancels a handler in the same way for a deadline as for a client that left."""
    if deadline is not None and deadline.left < _CLOCK_SLACK_SECONDS:
        return deadline.error()
    return CancelledError("the client cancelled the call, or went away")


class Bridge:
    """Each side is woken once for all that the other has ready."""

    def __init__(self, reactor: Reactor, loop: asyncio.AbstractEventLoop) -> None:
        self.post = reactor.post
        self._reactor = reactor
        self._loop = loop
        self._closed = False
        self._waiting: set[asyncio.Future[Any]] = set()
        self._outcomes: list[_Outcome] = []
        """Only the reactor touches this."""

    async def run(self, steps: Steps[T], deadline: Deadline | None = None) -> T:
        """Cancelling this cancels the job."""
        if self._closed:
            raise _shutting_down()
        future: asyncio.Future[tuple[T, Error | None]] = self._loop.create_future()
        errand = _Errand(self._reactor, steps, deadline, future, self._send_back)
        self._waiting.add(future)
        self.post(errand.start)
        try:
            result, error = await future
        except asyncio.CancelledError:
            self.post(errand.abandon)
            raise
        finally:
            self._waiting.remove(future)
        if error is not None:
            # A copy, since its traceback holds this frame and the frame holds the original.
            raise error.copy()
        return result

    def close(self) -> None:
        """The reactor has stopped, so no job will ever end."""
        self._closed = True
        _settle([(future, None, _shutting_down()) for future in self._waiting])

    def _send_back(self, outcome: _Outcome) -> None:
        if not self._outcomes:
            self._reactor.at_end_of_turn(self._wake_loop)
        self._outcomes.append(outcome)

    def _wake_loop(self) -> None:
        outcomes, self._outcomes = self._outcomes, []
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(_settle, outcomes)


class _Errand:
    """The reactor's side of one `Bridge.run`."""

    def __init__(
        self,
        reactor: Reactor,
        steps: Steps[Any],
        deadline: Deadline | None,
        future: asyncio.Future[Any],
        send_back: Callable[[_Outcome], None],
    ) -> None:
        self._reactor = reactor
        self._deadline = deadline
        self._future = future
        self._send_back = send_back
        self._timer: Timer | None = None
        self._job: Job | None = Job(steps, self._finish)

    def start(self) -> None:
        assert self._job is not None
        if self._deadline is not None:
            if self._deadline.left <= 0:
                self._job.cancel(self._deadline.error())
                return
            self._timer = self._deadline.watch(self._reactor, self._job.cancel)
        self._job.advance()

    def abandon(self) -> None:
        if self._job is not None:
            self._job.cancel(why_abandoned(self._deadline))

    def _finish(self, result: Any, error: Error | None) -> None:
        self._job = None  # It refers to us, and a cycle would keep the reply until a collection.
        if self._timer is not None:
            self._timer.cancel()
        self._send_back((self._future, result, error))


def _settle(outcomes: list[_Outcome]) -> None:
    for future, result, error in outcomes:
        if not future.done():
            future.set_result((result, error))


def _shutting_down() -> Error:
    return STOPPING.copy()
