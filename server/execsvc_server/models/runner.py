"""Keeps one instance busy: batches and generations take turns on it."""

import functools
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from execsvc.errors import CancelledError, Error, InternalError
from execsvc.serving.merging import WrongRows
from execsvc.serving.tensors import Arrays, nbytes_of
from execsvc_server.memory.packing import COPY_ON_LOOP_BYTES
from execsvc_server.models.generation import Generation
from execsvc_server.models.instance import Instance, InstanceLost
from execsvc_server.models.requests import Request
from execsvc_server.runtime.jobs import Event, Steps, as_error, in_thread

if TYPE_CHECKING:
    from execsvc_server.models.deployment import Deployment

T = TypeVar("T")


class Runner:
    def __init__(self, deployment: "Deployment", instance: Instance) -> None:
        self.instance = instance
        self.batch: list[Request] = []
        self.generations: OrderedDict[Generation, None] = OrderedDict()
        self.has_served = False
        self.since = time.monotonic()
        """When its latest run or turn began."""
        self._deployment = deployment
        self._woken = Event()
        self._wake_due = False

    def serve(self) -> Steps[None]:
        """Return when the instance is lost, or the deployment is retired and has no work left."""
        deployment, instance = self._deployment, self.instance
        instance.lost.listen(self.wake)
        try:
            while not instance.lost.happened:
                self._woken, self._wake_due = Event(), False
                if batch := deployment.next_batch():
                    yield from self._run_batch(batch)
                generation = next((each for each in self.generations if each.wants_turn), None)
                if generation is not None and not instance.lost.happened:
                    yield from self._take_turn(generation)
                if batch or generation is not None:
                    continue
                if deployment.retired and not (self.generations or deployment.has_requests):
                    return
                deployment.idle[self] = None
                yield self._woken
                deployment.idle.pop(self, None)
        finally:
            for each in list(self.generations):
                each.end(deployment.lost_error(instance))
            instance.close()

    def wake(self) -> None:
        # Not at once, so that the requests of this turn of the loop share a batch.
        if not self._wake_due:
            self._wake_due = True
            self._deployment.scheduler.soon(self._woken.set)

    def adopt(self, generation: Generation) -> None:
        generation.runner = self
        self.generations[generation] = None
        self.wake()

    def forget(self, generation: Generation, error: Error | None) -> None:
        del self.generations[generation]
        generation.runner = None
        if error is not None and generation.start is None and not self.instance.lost.happened:
            self.instance.end_generation(generation.id)
        self._deployment.count_outcome(generation.arrived, error)
        self.wake()

    def note_abandoned(self) -> None:
        if not any(request.reply for request in self.batch):
            self.instance.interrupt()

    def _take_turn(self, generation: Generation) -> Steps[None]:
        self.generations.move_to_end(generation)
        start, generation.start = generation.start, None
        self.since = time.monotonic()
        try:
            part = yield from self.instance.next_part(generation.id, start)
        except InstanceLost:
            return
        except Exception as failure:
            generation.end(self._deployment.named(as_error(failure)))
            return
        finally:
            self._trace("generate", generation=generation.id)
        self.has_served = True
        if part is None:
            generation.end(None)
        else:
            self._deployment.statistics.parts += 1
            generation.add(part)

    def _run_batch(self, batch: list[Request]) -> Steps[None]:
        deployment, started = self._deployment, self._deployment.scheduler.now()
        self.batch = batch
        for request in batch:
            request.runner = self
        try:
            replies = yield from self._replies_to(batch)
        except Exception as failure:
            deployment.batch_failed(batch, self._error_for(failure, batch))
        else:
            self.has_served = True
            deployment.batch_succeeded(batch, replies, started)
        finally:
            self.batch = []

    def _error_for(self, failure: Exception, batch: list[Request]) -> Error:
        if isinstance(failure, InstanceLost):
            return self._deployment.lost_error(self.instance)
        if not isinstance(failure, WrongRows):
            return self._deployment.named(as_error(failure))
        earlier = batch[0].note
        for request in batch:
            request.note = request.note or f" (and before that {failure})"
        return InternalError(f"model {self._deployment.name!r} returned {failure}{earlier}")

    def _replies_to(self, batch: list[Request]) -> Steps[list[Arrays]]:
        merger, first = self._deployment.merger, batch[0]
        if first.form.group is None:
            return [(yield from self._run(first.inputs, 1))]
        if len(batch) == 1:
            return [(yield from self._run_in_pieces(first))]
        requests, rows = [each.inputs for each in batch], [each.form.rows for each in batch]
        merge = functools.partial(merger.merge, requests)
        inputs = yield from self._copy(merge, nbytes_of(first.inputs) * sum(rows) // rows[0])
        return merger.split((yield from self._run(inputs, sum(rows))), requests, rows)

    def _run_in_pieces(self, request: Request) -> Steps[Arrays]:
        """It may have more rows than the configuration allows a batch."""
        total = request.form.rows
        most = self._deployment.config.max_batch_size or total
        pieces: list[Arrays] = []
        for start in range(0, total, most):
            if request.reply is None:
                raise CancelledError("the request was abandoned")
            rows, inputs = min(most, total - start), request.inputs
            if total > most:
                inputs = {name: array[start : start + most] for name, array in inputs.items()}
            pieces.append((yield from self._run(inputs, rows)))
            self._deployment.merger.check_rows(pieces[-1], rows)
        if len(pieces) == 1:
            return pieces[0]
        return (yield from self._copy(lambda: _joined(pieces), sum(map(nbytes_of, pieces))))

    def _run(self, inputs: Arrays, rows: int) -> Steps[Arrays]:
        deployment, self.since = self._deployment, time.monotonic()
        try:
            outputs = yield from self.instance.run(inputs)
        finally:
            deployment.statistics.add_run(rows, time.monotonic() - self.since)
            if deployment.scheduler.trace is not None:
                self._trace("batch", rows=rows, requests=len(self.batch))
        deployment.signature.check_outputs(deployment.name, outputs)
        return outputs

    def _trace(self, name: str, **details: int) -> None:
        deployment = self._deployment
        if (trace := deployment.scheduler.trace) is not None:
            number = list(deployment.runners).index(self) + 1
            track = f"model {deployment.name!r} version {deployment.version} instance {number}"
            trace.span(track, name, self.since, details)

    def _copy(self, work: Callable[[], T], nbytes: int) -> Steps[T]:
        if nbytes <= COPY_ON_LOOP_BYTES:
            return work()
        return (yield from in_thread(self._deployment.scheduler, work))


def _joined(pieces: list[Arrays]) -> Arrays:
    try:
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    except (KeyError, ValueError):
        raise InternalError(
            "the request has more rows than max_batch_size, and the outputs of its pieces differ "
            "in shape, so they cannot be joined; send fewer rows"
        ) from None
