"""One pipe. Its items stay leased until their results are in the sink, in the source's order."""

import functools
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from execsvc.errors import (
    AbortedError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    Error,
    NotFoundError,
    QueueClosedError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc.items.codec import encode
from execsvc.queues.entries import UNTAGGED, Tags, tag
from execsvc.queues.settings import BatchRule
from execsvc.wire.limits import MAX_COUNT
from execsvc_server.memory.budget import Budget, OverBudget
from execsvc_server.memory.packing import pack_body
from execsvc_server.memory.payload import Payload
from execsvc_server.models.instance import InstanceLost
from execsvc_server.models.model import Model
from execsvc_server.pipes.function_stage import FunctionStage
from execsvc_server.pipes.naming import FUNCTION_PREFIX
from execsvc_server.pipes.route import RemoteQueue, Route, Target
from execsvc_server.pipes.stages import SHARE_OF_MEMORY, ModelStage, Result, Stage
from execsvc_server.queues.calls import Dequeuer
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.queues.moves import Move, afresh
from execsvc_server.runtime.jobs import Event, Job, Steps, as_error, sleep, succeeds_within

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon
    from execsvc_server.pipes.outlet import Outlet

logger = logging.getLogger("execsvc")

State = Literal["running", "finished", "failed", "cancelled"]

_RETRY_SECONDS = 0.05
_MOST_LOST_INSTANCES = 3
_ITEMS_PASSED_AS_THEY_ARE = 1024
PARTING_SECONDS = 2.0
"""How long a pipe that is stopped waits for another worker."""


class _Work:
    __slots__ = ("abandon", "losses", "outcome", "payload")

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.abandon: Callable[[], None] | None = None
        """Set while the stage has it."""
        self.outcome: Result | Error | None = None
        self.losses = 0


class Pipe:
    def __init__(self, daemon: "Daemon", name: str, route: Route) -> None:
        self.name = name
        self.route = route
        self.state: State = "running"
        self.error: Error | None = None
        self.ended = Event()
        self.since = time.monotonic()
        """When it last took items or passed some on."""
        self.moving: Move | None = None
        self.lacks_memory = False
        self._taking: Dequeuer | None = None
        self._draining = False
        self._daemon = daemon
        self._stage = _stage_of(daemon, route)
        self.outlets = {
            target: self._outlet_to(target)
            for target in (route.sink, route.errors)
            if isinstance(target, RemoteQueue)
        }
        self._sending: Outlet | None = None
        self._settled = Event()
        """Nothing is in doubt from before a restart, so new items keep their order."""
        self._parting: Job | None = None
        self._in_flight: deque[_Work] = deque()
        self._to_submit: deque[_Work] = deque()
        as_they_are = min(_ITEMS_PASSED_AS_THEY_ARE, 2 * route.sink.settings.capacity)
        self._window = as_they_are if self._stage is None else 1
        self._moved = Event()
        self._wake_due = False
        self._forwarded = self._failed = 0
        self._jobs: list[Job] = []
        self._jobs_ended = 0
        self._waiting_for: str | None = None
        self._ending: Error | None = None
        """How the source ended, if not cleanly."""

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    @property
    def model(self) -> Model | None:
        route = self.route
        if route.through is None or route.is_function or route.model_worker is not None:
            return None
        return self._daemon.models.by_name.get(route.through)

    @property
    def waiting_for(self) -> str | None:
        """Why it cannot use its model or function, get memory, or pass items to another worker."""
        if self.state != "running" and not self._is_closing_sink:
            return None
        troubles = (outlet.trouble for outlet in self.outlets.values())
        return next(filter(None, troubles), self._waiting_for)

    @property
    def sending_to(self) -> RemoteQueue | None:
        return None if self._sending is None else self._sending.target

    @property
    def is_running(self) -> bool:
        return self.state == "running" or self._is_closing_sink

    @property
    def _is_closing_sink(self) -> bool:
        return self.state == "finished" and bool(self.outlets) and not self.ended.happened

    def start(self) -> None:
        for steps in (self._forward(), self._submit(), self._feed()):
            job = Job(steps, self._on_job_ended)
            self._jobs.append(job)
            job.advance()

    def cancel(self) -> None:
        self._stop("cancelled", CancelledError(f"pipe {self.name!r} was cancelled"))
        if self._is_closing_sink:
            self.error = CancelledError(f"pipe {self.name!r} was cancelled")
            if self._parting is not None:
                self._daemon.reactor.soon(functools.partial(self._parting.cancel, self.error))
        self.state = "cancelled"  # Even if it had ended, so that it is no longer listed.

    def drain(self) -> None:
        """Finish the items in hand, and stop. Those that find no room go back to the source."""
        self._draining = True
        if self._taking is not None and not self._taking.leases:
            self.route.source.withdraw(self._taking)
        if self.outlets:
            self._stop_if_held_up(self._forwarded + self._failed - 1)
        self._announce()

    def wait(self) -> Steps[None]:
        yield self.ended
        for queue in (self.route.source, self.route.sink):
            if isinstance(queue, HostedQueue):
                yield from queue.committed()
        if self.error is not None:
            raise self.error.copy()

    def stats(self) -> dict[str, Any]:
        route = self.route
        return {
            "state": "running" if self.is_running else self.state,
            "error": None if self.error is None else str(self.error),
            "source": route.source.settings.name,
            "through": route.through and FUNCTION_PREFIX * route.is_function + route.through,
            "sink": route.sink.settings.name,
            "sink_worker": route.sink.worker if isinstance(route.sink, RemoteQueue) else None,
            "errors": route.errors and route.errors.settings.name,
            "keep": route.keep,
            "waiting_for": self.waiting_for,
            "in_flight": self.in_flight,
            "forwarded": self._forwarded,
            "failed": self._failed,
        }

    def _feed(self) -> Steps[None]:
        source, most_items = self.route.source, 1
        if self.outlets:
            yield self._settled
        while True:
            while (room := min(self._window, most_items) - self.in_flight) <= 0 or self._draining:
                yield self._moved
            consumer = self._taking = Dequeuer(source, BatchRule(room, within=0))
            try:
                yield from consumer.wait()
            except DataLossError as error:
                logger.error("pipe %r: %s", self.name, error)
                self._failed += 1
                continue
            except ResourceExhaustedError as error:
                most_items = 1
                yield from self._wait_for_memory(error)
                continue
            except (QueueClosedError, AbortedError, NotFoundError) as ending:
                self._ending = None if isinstance(ending, QueueClosedError) else as_error(ending)
                return
            fresh = list(map(_Work if self._stage else _as_it_is, source.core.detach(consumer)))
            if not self._in_flight:
                self.since = time.monotonic()
            self._in_flight += fresh
            if self._stage is not None:
                self._to_submit += fresh
            largest = max(work.payload.nbytes for work in fresh)
            most_items = max(1, self._daemon.budget.limit // SHARE_OF_MEMORY // max(1, largest))
            del fresh
            self._announce()

    def _submit(self) -> Steps[None]:
        """A model that is away or overloaded is waited for, since that is not the item's fault."""
        while True:
            if not self._to_submit:
                yield self._moved
                continue
            if self._waiting_for is not None:
                yield from sleep(self._daemon.reactor, _RETRY_SECONDS)
            self._submit_waiting()

    def _submit_waiting(self) -> None:
        assert self._stage is not None
        try:
            window = self._stage.prepare()
        except Error as error:
            self._waiting_for = str(error)
            self._stop_if_draining()
            return
        if self._waiting_for is not None:  # Those that came back go ahead of those that are new.
            self._to_submit = deque(filter(_is_idle, self._in_flight))
        self._waiting_for = None
        if window != self._window:
            self._window = window
            self._announce()
        while self._to_submit:
            work = self._to_submit[0]
            try:
                reply = functools.partial(self._on_reply, work)
                work.abandon = self._stage.submit(work.payload.decode(), reply)
            except (ResourceExhaustedError, UnavailableError) as error:
                self._waiting_for = str(error)
                return
            except Error as error:
                work.outcome = as_error(error)
                self._announce()
            del self._to_submit[0]

    def _on_reply(self, work: _Work, outcome: Result | Error) -> None:
        work.abandon = None
        work.losses += isinstance(outcome, InstanceLost)
        passing = isinstance(outcome, UnavailableError | DeadlineExceededError | OverBudget)
        if passing and work.losses < _MOST_LOST_INSTANCES:
            self._to_submit.append(work)
            self._waiting_for = str(outcome)
            if self.route.is_function:
                self._stop_if_draining()
        else:
            work.outcome = outcome
        self._announce()

    def _forward(self) -> Steps[None]:
        for outlet in self.outlets.values():
            yield from outlet.settle()
        if self.outlets:
            # Not at once, since what it sets going may stop this very job.
            self._daemon.reactor.soon(self._settled.set)
        while True:
            if not self._in_flight or self._in_flight[0].outcome is None:
                yield self._moved
            elif isinstance(error := self._in_flight[0].outcome, Error):
                yield from self._set_aside(self._in_flight[0].payload, error)
            else:
                yield from self._move(self.route.sink, (yield from self._results()))

    def _results(self) -> Steps[list[Payload]]:
        """Of the finished items at the front, up to one that fails."""
        daemon = self._daemon
        results: list[Payload] = []
        sink = self.route.sink
        most = self.outlets[sink].batch_items if isinstance(sink, RemoteQueue) else None
        for work in list(
            itertools.takewhile(_has_outputs, itertools.islice(self._in_flight, most))
        ):
            assert callable(work.outcome)
            try:
                if self._stage is None:
                    sink.settings.check_item(work.payload.layout, work.payload.nbytes)
                    results.append(afresh(work.payload))
                    continue
                body = encode(work.outcome())
                sink.settings.check_item(body.layout, body.nbytes)
            except Error as error:
                work.outcome = as_error(error)
                break
            try:
                result = yield from pack_body(body, daemon.arena, daemon.budget, daemon.reactor)
            except ResourceExhaustedError as error:
                if results:
                    break
                if isinstance(sink, RemoteQueue) or sink.core.is_drained():
                    # The source may hold all the memory, and only this move can free some.
                    result = yield from pack_body(body, None, Budget(MAX_COUNT), daemon.reactor)
                else:
                    yield from self._wait_for_memory(error)
                    break
            if (tags := work.payload.tags) is not None:
                result.tags = Tags(tags.id, tags.priority)
            results.append(result)
        return results

    def _wait_for_memory(self, error: Error) -> Steps[None]:
        self._waiting_for, self.lacks_memory = str(error), True
        self._stop_if_draining()
        yield from sleep(self._daemon.reactor, _RETRY_SECONDS)
        self._waiting_for, self.lacks_memory = None, False

    def _set_aside(self, payload: Payload, error: Error) -> Steps[None]:
        errors = self.route.errors
        if errors is None:
            id = (payload.tags or UNTAGGED).id
            raise type(error)(
                f"{'an item' if id is None else f'item {id!r}'} failed, and stays at the head of "
                f"queue {self.route.source.settings.name!r}: {error}"
            )
        letter = afresh(payload)
        tag(letter).error = str(error)
        errors.settings.check_item(letter.layout, letter.nbytes)
        yield from self._move(errors, [letter])

    def _move(self, target: Target, successors: list[Payload]) -> Steps[None]:
        if not successors:
            return
        originals = [work.payload for work in itertools.islice(self._in_flight, len(successors))]
        if isinstance(target, RemoteQueue):
            yield from self._send(self.outlets[target], originals, successors)
            return
        move = Move(self.route.source, originals, target, "dequeued")
        move.dedupes = False
        move.on_moved = functools.partial(self._on_moved, target is self.route.sink)
        del originals
        self.moving, began = move, time.monotonic()
        try:
            yield from move.run(successors)
        finally:
            self.moving = None
            self._trace(f"forward to queue {target.settings.name!r}", began, move.accepted)
        if move.cancellation is not None:
            raise move.cancellation.copy()

    def _send(
        self, outlet: "Outlet", originals: list[Payload], successors: list[Payload]
    ) -> Steps[None]:
        self._sending, began, before = outlet, time.monotonic(), self._forwarded + self._failed
        try:
            yield from outlet.send(originals, successors)
        finally:
            self._sending = None
            self._trace(
                f"forward to {outlet.target}", began, self._forwarded + self._failed - before
            )

    def _outlet_to(self, target: RemoteQueue) -> "Outlet":
        # Only now, since a daemon that is alone has no use for the client's code.
        from execsvc_server.pipes.outlet import Outlet

        on_moved = functools.partial(self._on_moved, target is self.route.sink)
        return Outlet(self._daemon.cluster, self.name, self.route, target, on_moved)

    def _on_moved(self, succeeded: bool, count: int) -> None:
        for _ in range(count):
            self._in_flight.popleft()
        self._trace("items in hand", self.since, count, "")
        self.since = time.monotonic()
        self._forwarded += count * succeeded
        self._failed += count * (not succeeded)
        self._announce()

    def _on_job_ended(self, _result: None, error: Error | None) -> None:
        self._jobs_ended += 1
        if isinstance(error, UnavailableError):
            self._stop_if_draining()  # Its queues no longer let anyone wait.
        if error is None:
            self._stop("finished", self._ending)
        else:
            self._stop("failed", type(error)(f"pipe {self.name!r} stopped: {error}"))
        # Only after the last, since a move that is being committed cannot be called back.
        if self._jobs_ended == len(self._jobs) and not self.ended.happened:
            self._abandon_work()
            self._parting = Job(self._part(), self._on_parted)
            self._parting.advance()

    def _part(self) -> Steps[None]:
        """Learn what other workers have taken. Only the news of the source's end must get there."""
        for outlet in self.outlets.values():
            outlet.tried.set()
            if outlet.is_in_doubt:
                yield from succeeds_within(self._daemon.reactor, PARTING_SECONDS, outlet.settle())
        for outlet in self.outlets.values():
            if self.state == "finished":
                yield from outlet.leave(True, None if self.error is None else str(self.error))

    def _on_parted(self, _result: None, error: Error | None) -> None:
        self._parting = None
        if error is not None and self.state == "finished":
            self.state, self.error = "failed", error
        for outlet in self.outlets.values():
            outlet.give_up()
        works, self._in_flight = self._in_flight, deque()
        source = self.route.source
        source.perform(source.core.release([work.payload for work in works]))
        self.ended.set()

    def _stop(self, state: State, error: Error | None) -> None:
        if self.state != "running":
            return
        self.state, self.error = state, error
        if state == "failed":
            logger.error("%s", error)
        # Not at once: one of them may be what brought the end about, and so still be running.
        for job in self._jobs:
            self._daemon.reactor.soon(functools.partial(job.cancel, CancelledError()))

    def _stop_if_draining(self) -> None:
        if self._draining:
            why = f"pipe {self.name!r} stopped, since the daemon is shutting down"
            self._stop("cancelled", UnavailableError(why))

    def _stop_if_held_up(self, moved: int) -> None:
        """While draining. Another worker's queue does not know that it should refuse to wait."""
        if moved == self._forwarded + self._failed and self._sending is not None:
            self._stop_if_draining()
        elif self.state == "running":
            again = functools.partial(self._stop_if_held_up, self._forwarded + self._failed)
            self._daemon.reactor.later(PARTING_SECONDS / 2, again)

    def _trace(self, name: str, began: float, items: int, part: str = " sink") -> None:
        if (trace := self._daemon.reactor.trace) is not None:
            trace.span(f"pipe {self.name!r}{part}", name, began, {"items": items})

    def _abandon_work(self) -> None:
        self._to_submit.clear()
        for work in self._in_flight:
            abandon, work.abandon = work.abandon, None
            if abandon is not None:
                abandon()

    def _announce(self) -> None:
        # Not at once, so that the replies of one batch go to the sink together.
        if not self._wake_due:
            self._wake_due = True
            self._daemon.reactor.soon(self._wake)

    def _wake(self) -> None:
        moved, self._moved, self._wake_due = self._moved, Event(), False
        moved.set()
        if not self._in_flight:
            self._stop_if_draining()


def _stage_of(daemon: "Daemon", route: Route) -> Stage | None:
    if route.through is None:
        return None
    if route.model_worker is not None:
        from execsvc_server.pipes.remote_stage import RemoteModelStage

        return RemoteModelStage(daemon.cluster, route)
    return FunctionStage(daemon, route) if route.is_function else ModelStage(daemon.models, route)


def _as_it_is(payload: Payload) -> _Work:
    work = _Work(payload)
    work.outcome = payload.decode
    return work


def _has_outputs(work: _Work) -> bool:
    return callable(work.outcome)


def _is_idle(work: _Work) -> bool:
    return work.outcome is None and work.abandon is None
