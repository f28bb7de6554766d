"""One pipe's life. Its items stay leased until their results are in the sink."""

import functools
import logging
from typing import TYPE_CHECKING, Any, Literal

from execsvc.errors import CancelledError, Error, UnavailableError
from execsvc_server.models.model import Model
from execsvc_server.pipes.feeder import Feeder
from execsvc_server.pipes.forwarder import Forwarder
from execsvc_server.pipes.hand import Hand
from execsvc_server.pipes.naming import FUNCTION_PREFIX
from execsvc_server.pipes.route import RemoteQueue, Route
from execsvc_server.pipes.submitter import Submitter
from execsvc_server.queues.hosting import HostedQueue
from execsvc_server.runtime.jobs import Event, Job, Steps, succeeds_within

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

logger = logging.getLogger("execsvc")

State = Literal["running", "finished", "failed", "cancelled"]

_ITEMS_PASSED_AS_THEY_ARE = 1024
PARTING_SECONDS = 2.0
"""How long a pipe that is stopped waits for another worker."""


class Pipe:
    def __init__(self, daemon: "Daemon", name: str, route: Route) -> None:
        self.name = name
        self.route = route
        self.state: State = "running"
        self.error: Error | None = None
        self.ended = Event()
        has_stage = route.through is not None
        as_they_are = min(_ITEMS_PASSED_AS_THEY_ARE, 2 * route.sink.settings.capacity)
        window = 1 if has_stage else as_they_are
        self.hand = hand = Hand(daemon.reactor, window, self._stop_if_draining)
        self._submitter = Submitter(daemon, route, hand) if has_stage else None
        self._feeder = Feeder(name, route.source, daemon.budget, hand, self._submitter)
        self.forwarder = Forwarder(daemon, name, route, hand)
        self.outlets = self.forwarder.outlets
        self._daemon = daemon
        self._jobs: list[Job] = []
        self._jobs_ended = 0
        self._parting: Job | None = None

    @property
    def in_flight(self) -> int:
        return len(self.hand.works)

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
        return next(filter(None, troubles), self.hand.waiting_for)

    @property
    def is_running(self) -> bool:
        return self.state == "running" or self._is_closing_sink

    @property
    def _is_closing_sink(self) -> bool:
        return self.state == "finished" and bool(self.outlets) and not self.ended.happened

    def start(self) -> None:
        self._start(self.forwarder.run())
        if self._submitter is not None:
            self._start(self._submitter.run())
        self._start(self._feeder.run(after=self.forwarder.settled if self.outlets else None))

    def cancel(self) -> None:
        self._stop("cancelled", CancelledError(f"pipe {self.name!r} was cancelled"))
        if self._is_closing_sink:
            self.error = CancelledError(f"pipe {self.name!r} was cancelled")
            if self._parting is not None:
                self._daemon.reactor.soon(functools.partial(self._parting.cancel, self.error))
        self.state = "cancelled"  # Even if it had ended, so that it is no longer listed.

    def drain(self) -> None:
        """Finish the items in hand, and stop. Those that find no room go back to the source."""
        self._feeder.drain()
        if self.outlets:
            self._stop_if_held_up(self.hand.finished - 1)
        self.hand.announce()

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
            "forwarded": self.hand.forwarded,
            "failed": self.hand.failed,
        }

    def _start(self, steps: Steps[Error | None]) -> None:
        self._jobs.append(job := Job(steps, self._on_job_ended))
        job.advance()

    def _on_job_ended(self, ending: Error | None, error: Error | None) -> None:
        """Only the feeder's job returns, with the source's `ending`."""
        self._jobs_ended += 1
        if isinstance(error, UnavailableError):
            self._stop_if_draining()  # Its queues no longer let anyone wait.
        if error is None:
            self._stop("finished", ending)
        else:
            self._stop("failed", type(error)(f"pipe {self.name!r} stopped: {error}"))
        # Only after the last, since a move that is being committed cannot be called back.
        if self._jobs_ended == len(self._jobs) and not self.ended.happened:
            if self._submitter is not None:
                self._submitter.abandon_all()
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
        source, payloads = self.route.source, [work.payload for work in self.hand.works]
        self.hand.works.clear()
        source.perform(source.core.release(payloads))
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
        if self._feeder.draining:
            why = f"pipe {self.name!r} stopped, since the daemon is shutting down"
            self._stop("cancelled", UnavailableError(why))

    def _stop_if_held_up(self, moved: int) -> None:
        """While draining. Another worker's queue does not know that it should refuse to wait."""
        if moved == self.hand.finished and self.forwarder.sending_to is not None:
            self._stop_if_draining()
        elif self.state == "running":
            again = functools.partial(self._stop_if_held_up, self.hand.finished)
            self._daemon.reactor.later(PARTING_SECONDS / 2, again)
