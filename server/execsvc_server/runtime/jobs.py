"""Work that waits, written as a generator that yields the events it waits for.

Unlike a Trio task, a job is resumed or cancelled within the very call that decides it. That is
what lets the daemon decide each race between a result and a cancellation.
"""

import logging
from collections.abc import Callable, Generator, Iterable
from typing import Any, Generic, TypeVar

from execsvc.cancellation import Scope, Watcher
from execsvc.errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    InternalError,
    ResourceExhaustedError,
)
from execsvc_server.runtime.scheduler import Scheduler, Workers
from execsvc_server.runtime.timers import Callback, Timer

logger = logging.getLogger("execsvc")

T = TypeVar("T")

_UNWANTED = CancelledError("nobody waits for it any more")


class Event:
    """Happens once."""

    __slots__ = ("_listeners", "happened")

    def __init__(self) -> None:
        self.happened = False
        self._listeners: dict[Callback, None] | None = None

    @property
    def is_awaited(self) -> bool:
        return bool(self._listeners)

    def listen(self, callback: Callback) -> None:
        if self._listeners is None:
            self._listeners = {}
        self._listeners[callback] = None

    def ignore(self, callback: Callback) -> None:
        if self._listeners:
            self._listeners.pop(callback, None)

    def set(self) -> None:
        self.happened = True
        if self._listeners:
            self.wake()

    def wake(self) -> None:
        """Resume those who wait now, without happening. It is for a change that comes again."""
        if listeners := self._listeners:
            self._listeners = None
            for callback in listeners:
                callback()


Steps = Generator[Event, None, T]
"""Subscripting it takes microseconds, so the inner functions of busy handlers quote it."""

DECIDED = Event()
"""A job yields this when its outcome is settled, after which no deadline or token may undo it."""


class Promise(Event, Generic[T]):
    """A result or an error that somebody else will supply. Only the first counts."""

    __slots__ = ("_error", "_result")
    _result: T

    def __init__(self) -> None:
        super().__init__()
        self._error: Error | None = None

    def keep(self, result: T) -> None:
        if not self.happened:
            self._result = result
            self.set()

    def fail(self, error: Error) -> None:
        if not self.happened:
            self._error = error
            self.set()

    def settle(self, result: T, error: Error | None) -> None:
        """Take a job's outcome."""
        self.keep(result) if error is None else self.fail(error)

    def wait(self) -> Steps[T]:
        yield self
        if self._error is not None:
            raise self._error.copy()
        return self._result


class Guard:
    """Calls `cancel` when a deadline passes or a token is cancelled, until it is released."""

    __slots__ = ("_cancel", "_scope", "_timer")

    def __init__(
        self,
        scheduler: Scheduler,
        what: str,
        timeout: float | None,
        scope: Scope | None,
        cancel: Watcher,
    ) -> None:
        def expire() -> None:
            cancel(DeadlineExceededError(f"{what} timed out after {timeout:.3g} s"))

        self._cancel = cancel
        self._scope = scope
        self._timer = None if timeout is None else scheduler.later(timeout, expire)
        if scope is not None:
            scope.watch(cancel)

    def release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._scope is not None:
            self._scope.unwatch(self._cancel)


class Job:
    __slots__ = ("_awaited", "_finish", "_steps", "guard")

    def __init__(self, steps: Steps[Any], finish: Callable[[Any, Error | None], None]) -> None:
        self.guard: Guard | None = None
        self._steps: Steps[Any] | None = steps
        self._finish = finish
        self._awaited: Event | None = None

    def advance(self, cancellation: Error | None = None) -> None:
        """Run until the job waits. A cancellation is raised inside it, so that it can clean up."""
        steps = self._steps
        if steps is None:
            return
        try:
            event = next(steps) if cancellation is None else steps.throw(cancellation)
            while event.happened or event is DECIDED:
                if event is DECIDED and self.guard is not None:
                    self.guard.release()
                event = next(steps)
        except StopIteration as stop:
            self._end(stop.value, None)
        except Exception as failure:
            self._end(None, as_error(failure))
        else:
            self._awaited = event
            event.listen(self.advance)

    def cancel(self, error: Error) -> None:
        if self._awaited is not None:
            self._awaited.ignore(self.advance)
        self.advance(error.copy())

    def _end(self, result: Any, error: Error | None) -> None:
        self._steps = self._awaited = None
        if self.guard is not None:
            self.guard.release()
            self.guard = None
        self._finish(result, error)


def as_error(failure: Exception) -> Error:
    """Return what to tell a client. It has no traceback, which would keep tensors alive."""
    if isinstance(failure, Error):
        return failure.with_traceback(None).copy()
    if isinstance(failure, MemoryError):
        return ResourceExhaustedError("the daemon's machine is out of memory; lower max_memory")
    logger.error("internal error", exc_info=failure)
    return InternalError(f"{type(failure).__name__} in the daemon: {failure}")


def sleep(scheduler: Scheduler, seconds: float) -> Steps[None]:
    over = Event()
    timer = scheduler.later(seconds, over.set)
    try:
        yield over
    finally:
        timer.cancel()


def in_thread(workers: Workers, work: Callable[[], T], then: Callback | None = None) -> Steps[T]:
    """Wait for `work`. `then` runs when the thread is done, even if the job was cancelled."""
    done = Event()
    outcome: list[Any] = []

    def run() -> None:
        try:
            outcome.append(work())
        except Exception as failure:
            outcome.append(as_error(failure))

    def finish() -> None:
        if then is not None:
            then()
        done.set()

    workers.in_thread(run, finish)
    yield done
    if isinstance(outcome[0], Error):
        raise outcome.pop()
    result: T = outcome.pop()
    return result


def spawn(steps: Steps[Any]) -> Job:
    """Start a job that nobody waits for."""

    def finish(_result: Any, error: Error | None) -> None:
        if error is not None and not isinstance(error, CancelledError):
            logger.error("%s", error)

    job = Job(steps, finish)
    job.advance()
    return job


def shielded(steps: Steps[T]) -> Steps[T]:
    """Start a job at once, and return a wait for it whose cancellation leaves it running."""
    outcome: Promise[T] = Promise()
    Job(steps, outcome.settle).advance()
    return outcome.wait()


def with_timeout(
    scheduler: Scheduler, what: str, timeout: float | None, steps: Steps[T]
) -> Steps[T]:
    """Unlike `within`, this raises the error inside `steps`, so that they know why they end."""
    if timeout is None:
        return (yield from steps)
    outcome: Promise[T] = Promise()
    job = Job(steps, outcome.settle)
    job.guard = Guard(scheduler, what, timeout, None, job.cancel)
    job.advance()
    try:
        return (yield from outcome.wait())
    except Error as error:
        job.cancel(error)
        raise


def within(scheduler: Scheduler, seconds: float, late: Error, steps: Steps[T]) -> Steps[T]:
    """Wait for `steps`, but after this long cancel them and raise `late`."""
    outcome: Promise[T] = Promise()
    # Not raised inside the steps, which may take it for a reason to try again.
    timer = scheduler.later(seconds, lambda: outcome.fail(late))
    return (yield from _race(Job(steps, outcome.settle), timer, outcome))


def succeeds_within(scheduler: Scheduler, seconds: float, steps: Steps[Any]) -> Steps[bool]:
    """Try `steps` for this long. Unlike suppressing their errors, it lets a cancellation pass."""
    outcome: Promise[bool] = Promise()
    job = Job(steps, lambda _, error: outcome.keep(error is None))
    return (yield from _race(job, scheduler.later(seconds, lambda: outcome.keep(False)), outcome))


def _race(job: Job, timer: Timer, outcome: Promise[T]) -> Steps[T]:
    try:
        job.advance()
        return (yield from outcome.wait())
    finally:
        timer.cancel()
        job.cancel(_UNWANTED)


def gather(all_steps: Iterable[Steps[Any]]) -> Steps[None]:
    """Run jobs side by side until all have ended, and raise the first one's error."""
    jobs: dict[Promise[Any], Job] = {}
    for steps in all_steps:
        outcome: Promise[Any] = Promise()
        jobs[outcome] = Job(steps, outcome.settle)
        jobs[outcome].advance()
    try:
        yield from jobs
    except Error:
        for job in jobs.values():
            job.cancel(_UNWANTED)
        raise
    for outcome in jobs:
        yield from outcome.wait()
