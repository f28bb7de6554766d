"""One version of a model in service: its queue of requests, and the instances that work it off."""

import functools
import itertools
import logging
import math
import time
from collections.abc import Mapping
from typing import Any

from execsvc.errors import (
    INSTANCE_LOST,
    DeadlineExceededError,
    Error,
    ResourceExhaustedError,
    UnavailableError,
    UnimplementedError,
)
from execsvc.serving.batcher import Batcher
from execsvc.serving.config import ModelConfig
from execsvc.serving.merging import Merger
from execsvc.serving.signature import Signature
from execsvc.serving.tensors import Arrays
from execsvc_server.models.generation import Generation
from execsvc_server.models.instance import Instance, InstanceLost
from execsvc_server.models.probe import Batching, Warmth
from execsvc_server.models.requests import Reply, Request
from execsvc_server.models.runner import Runner
from execsvc_server.models.statistics import Statistics
from execsvc_server.runtime.jobs import Event, Steps
from execsvc_server.runtime.scheduler import Scheduler
from execsvc_server.runtime.timers import Timer

logger = logging.getLogger("execsvc")


class Deployment:
    def __init__(
        self,
        name: str,
        version: int,
        config: ModelConfig,
        signature: Signature,
        batching: Batching,
        statistics: Statistics,
        scheduler: Scheduler,
    ) -> None:
        self.name = name
        self.version = version
        self.config = config
        self.signature = signature
        self.batching = batching
        self.warmth = Warmth()
        self.max_batch_size = batching.max_batch_size
        self.statistics = statistics
        self.scheduler = scheduler
        self.merger = Merger(name, signature, config, self.max_batch_size > 0, batching.pads)
        self.runners: dict[Runner, None] = {}
        self.idle: dict[Runner, None] = {}
        self.retired = False
        self._outage: Error | None = None
        self._batcher: Batcher[Request] = Batcher(self.max_batch_size or 1, config.max_delay)
        self._delay_timer: Timer | None = None
        self._unplaced: list[Generation] = []
        self._generation_ids = itertools.count()

    @property
    def ready(self) -> bool:
        return any(not runner.instance.lost.happened for runner in self.runners)

    @property
    def waiting(self) -> int:
        return self._batcher.count

    @property
    def has_requests(self) -> bool:
        return bool(self._batcher.count or self._unplaced)

    def submit(
        self, inputs: Arrays, reply: Reply, priority: int | None = None, keeps: object = None
    ) -> Request:
        """Queue a request, or raise at once. `reply` comes later, unless it is abandoned first."""
        arrived, batcher, config = self.scheduler.now(), self._batcher, self.config
        self.statistics.requests += 1
        try:
            form = self.merger.form_of(inputs)
            if not self.signature.infers:
                raise UnimplementedError(f"model {self.name!r} only generates: call generate")
            if batcher.count >= config.max_queue or self._outage is not None or self.retired:
                # An idle instance is about to take one, which therefore does not wait.
                self._check_room(batcher.count - len(self.idle), "requests waiting")
        except Error as error:
            self.count_outcome(arrived, error)
            raise
        request = Request(form, arrived, inputs, reply, keeps)
        batcher.add(request, config.priority if priority is None else priority)
        if config.timeout is not None:
            expire = functools.partial(self._time_out, request)
            request.timer = self.scheduler.later(config.timeout, expire)
        if self.idle:
            self._wake_one()
        return request

    def shed_if_full(self) -> None:
        """Refuse a request before it is even parsed, since refusals take the model's CPU."""
        if self._batcher.count >= self.config.max_queue:
            try:
                self._check_room(self._batcher.count - len(self.idle), "requests waiting")
            except Error as error:
                self.statistics.requests += 1
                self.count_outcome(self.scheduler.now(), error)
                raise

    def abandon(self, request: Request, why: Error) -> None:
        """Its caller has gone, or has run out of time. It never starts, or is told to stop."""
        if request.reply is None:
            return
        self._conclude(request, why)
        if request.waiting:
            self._batcher.remove(request)
        elif request.runner is not None:
            request.runner.note_abandoned()

    def infer(
        self, inputs: Arrays, priority: int | None = None, keeps: object = None
    ) -> Steps[Arrays]:
        """`submit` as a job."""
        answered = Event()
        outcomes: list[Arrays | Error] = []

        def reply(outcome: Arrays | Error) -> None:
            outcomes.append(outcome)
            answered.set()

        request = self.submit(inputs, reply, priority, keeps)
        try:
            yield answered
        except Error as cancellation:
            self.abandon(request, cancellation)
            raise
        if isinstance(outcome := outcomes.pop(), Error):
            raise outcome.copy()
        return outcome

    def generate(
        self, inputs: Arrays, parameters: Mapping[str, Any], keeps: object = None
    ) -> Generation:
        arrived = self.scheduler.now()
        self.statistics.requests += 1
        self._unplaced = [each for each in self._unplaced if not each.over]
        try:
            if not self.signature.generates:
                raise UnimplementedError(f"model {self.name!r} has no generate method: call infer")
            self.signature.check_inputs(self.name, inputs)
            self._check_room(self._generations(), "generations open")
        except Error as error:
            self.count_outcome(arrived, error)
            raise
        self.statistics.generations += 1
        generation = Generation(next(self._generation_ids), inputs, parameters, arrived, keeps)
        self._unplaced.append(generation)
        self._place_generations()
        return generation

    def serve_on(self, instance: Instance) -> Steps[bool]:
        """Until it is lost or no longer needed. Returns whether it did any work."""
        runner = Runner(self, instance)
        self.runners[runner] = None
        self._outage = None
        self._place_generations()
        try:
            yield from runner.serve()
        finally:
            del self.runners[runner]
            if self.idle:
                self._wake_one()
        return runner.has_served

    def declare_outage(self, error: Error) -> None:
        """No instance is in sight, so nobody is left waiting for one."""
        if self.ready:
            return
        self._outage = error
        while batch := self._batcher.take(math.inf):
            for request in batch:
                self._fail(request, error.copy())
        while self._unplaced:
            self._unplaced.pop().end(error.copy())

    def retire(self) -> None:
        """Finish the work that it has, and then free its instances."""
        self.retired = True
        for runner in self.runners:
            runner.wake()

    def stats(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "instances": len(self.runners),
            "running": sum(len(runner.batch) for runner in self.runners),
            "waiting": self._batcher.count,
            "generating": self._generations(),
            "max_batch_size": self.max_batch_size,
            "batching": self.batching.reason,
            **self.statistics.summary(),
        }

    # For its runners

    def next_batch(self) -> list[Request]:
        batcher = self._batcher
        if not batcher.count:
            return []
        now = math.inf if self.retired else self.scheduler.now()
        batch = batcher.take(now)
        if batch and batcher.count:
            self._wake_one()
        elif not batch:
            if self._delay_timer is not None:
                self._delay_timer.cancel()
            self._delay_timer = self.scheduler.later(batcher.next_due() - now, self._wake_one)
        return batch

    def batch_succeeded(self, batch: list[Request], replies: list[Arrays], started: float) -> None:
        statistics, now = self.statistics, self.scheduler.now()
        statistics.last_request = time.time()
        add_queue_time = statistics.queue_time.add
        for request, outputs in zip(batch, replies, strict=True):
            if (reply := request.reply) is None:
                continue
            request.reply = None
            if request.timer is not None:
                request.timer.cancel()
            statistics.successes += 1
            statistics.rows += request.form.rows
            statistics.success_seconds += now - request.arrived
            add_queue_time(started - request.arrived)
            try:
                reply(outputs)
            except Exception:
                # A fault in one caller's front must not leave the rest of the batch unanswered.
                logger.exception("internal error")

    def batch_failed(self, batch: list[Request], error: Error) -> None:
        """Halve it until the bad request is alone."""
        wanted = [request for request in batch if request.reply is not None]
        if len(batch) == 1 and wanted:
            self._fail(wanted[0], error)
        elif isinstance(error, InstanceLost):
            # One at a time, since each failure costs a restart.
            self._batcher.run_again([[request] for request in wanted])
        else:
            half = len(wanted) // 2
            self._batcher.run_again([wanted[:half], wanted[half:]])

    def count_outcome(self, arrived: float, error: Error | None) -> None:
        statistics, seconds = self.statistics, self.scheduler.now() - arrived
        if error is None:
            statistics.successes += 1
            statistics.success_seconds += seconds
        else:
            statistics.failures[error.code] += 1
            statistics.failure_seconds += seconds

    def named(self, error: Error) -> Error:
        if f"model {self.name!r}" in str(error):
            return error.with_traceback(None)
        return type(error)(f"model {self.name!r}: {error}")

    def lost_error(self, instance: Instance) -> Error:
        return InstanceLost(f"model {self.name!r} {INSTANCE_LOST}: {instance.why_lost}")

    def _fail(self, request: Request, error: Error) -> None:
        if (reply := request.reply) is None:
            return
        self._conclude(request, error)
        try:
            reply(error)
        except Exception:
            logger.exception("internal error")

    def _conclude(self, request: Request, error: Error) -> None:
        request.reply = None
        if request.timer is not None:
            request.timer.cancel()
        self.count_outcome(request.arrived, error)

    def _time_out(self, request: Request) -> None:
        if request.waiting:
            self._batcher.remove(request)
            waited = f"the request waited for its configured timeout of {self.config.timeout:g} s"
            self._fail(request, DeadlineExceededError(f"model {self.name!r}: {waited}"))

    def _check_room(self, count: int, what: str) -> None:
        if self._outage is not None:
            raise self._outage.copy()
        if self.retired:
            raise UnavailableError(f"this version of model {self.name!r} is no longer served")
        if count >= self.config.max_queue:
            raise ResourceExhaustedError(
                f"model {self.name!r} is overloaded: it has {count} {what}, and its max_queue is "
                f"{self.config.max_queue}; try again later, or raise max_queue or instances"
            )

    def _generations(self) -> int:
        return len(self._unplaced) + sum(len(runner.generations) for runner in self.runners)

    def _place_generations(self) -> None:
        runners = [runner for runner in self.runners if not runner.instance.lost.happened]
        while runners and self._unplaced:
            if not (generation := self._unplaced.pop(0)).over:
                min(runners, key=lambda runner: len(runner.generations)).adopt(generation)

    def _wake_one(self) -> None:
        for runner in self.idle:
            runner.wake()
            return
