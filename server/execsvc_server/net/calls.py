"""Runs a request as a job, under its deadline and token, and answers it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from execsvc.checks import check_seconds
from execsvc.errors import CancelledError, Error
from execsvc.items.codec import encode
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.memory.packing import pack_in_slot, pack_on_heap
from execsvc_server.memory.payload import Payload
from execsvc_server.net.connection import Connection
from execsvc_server.net.delivery import Delivery, Describe, only_item
from execsvc_server.net.party import Party
from execsvc_server.runtime.jobs import DECIDED, Guard, Job, Steps, as_error

WireToken = tuple[Any, ...] | None
Subject = tuple[str, object]
"""The kind and the name of what a call waits for. A stream's name is its executor."""


class Call(Party):
    """One request. Making it checks its deadline and token."""

    __slots__ = (
        "_expendable",
        "_job",
        "_then",
        "connection",
        "id",
        "scope",
        "since",
        "subject",
        "timeout",
        "what",
    )

    def __init__(
        self, connection: Connection, id: int, timeout: float | None, token: WireToken
    ) -> None:
        self.connection: Connection = connection
        self.id = id
        self.timeout = None if timeout is None else check_seconds("timeout", timeout)
        self.scope = None if token is None else connection.daemon.tokens.resolve(token)
        self._job: Job | None = None
        self._then: Callable[[Any], None] | None = None
        if self.scope is not None and self.scope.error is not None:
            raise self.scope.error.copy()

    def answer(self, value: Any = None) -> None:
        self.connection.answer(("ok", self.id, value))

    def answer_with_item(self, payload: Payload) -> None:
        if type(payload.data) is bytes and payload.nbytes < INLINE_BYTES:
            self.connection.send(only_item(self.id, payload.layout, payload.data))
        else:
            self.answer_with_items([payload], None)

    def answer_with_items(self, payloads: list[Payload], describe: Describe | None) -> None:
        if not payloads:
            self.answer()
            return
        delivery = Delivery(self.connection, self.id, describe)
        self.connection.add(self.id, delivery)
        delivery.send(payloads, last=True)

    def run(
        self,
        what: str,
        steps: Steps[Any],
        then: Callable[[Any], None] | None = None,
        on: Subject | None = None,
        expendable: bool = False,
        concludes: bool = False,
    ) -> None:
        """Pass the job's result to `then`, which is `answer` by default.

        `on` marks a call that may wait for as long as others let it. A stopping daemon ends an
        `expendable` one at once. Queues end their own, as they know which are past refusing.
        """
        if on is not None:
            self.connection.check_room(what, concludes)
        self.connection.add(self.id, self)
        self._then, self._expendable = then, expendable
        self.what, self.subject, self.since = what, on, time.monotonic()
        job = self._job = Job(steps, self._finish)
        if self.timeout is not None or self.scope is not None:
            job.guard = Guard(self.connection.reactor, what, self.timeout, self.scope, job.cancel)
        job.advance()

    def pack(self, item: Any) -> Steps[Payload]:
        """Encode the call's result. The wait is over, so the deadline no longer applies."""
        yield DECIDED
        connection, body = self.connection, encode(item)
        if body.nbytes < INLINE_BYTES:
            return Payload(body.layout, body.tobytes(), None)
        slots = None if connection.bodies.arena is None else connection.bodies.slots
        if shared := (yield from pack_in_slot(body, slots, connection.reactor)):
            return shared
        if type(item) is np.ndarray and item.flags.c_contiguous and item.dtype.kind != "T":
            # Tensors never change, so the socket can read this one where it lies.
            return Payload(body.layout, body.buffers()[0], None)
        return (yield from pack_on_heap(body, connection.client.memory, connection.reactor))

    def end(self) -> None:
        if self._job is not None:
            self._job.cancel(CancelledError("the caller withdrew the call"))

    def on_drain(self, error: Error) -> None:
        if self._job is not None and self._expendable:
            self._job.cancel(error)

    def work(self) -> str | None:
        return None if self.subject and self.subject[0] == "token" else "calls"

    def _finish(self, result: Any, error: Error | None) -> None:
        then, self._then, self._job = self._then, None, None
        self.connection.forget(self.id, self)
        if (trace := self.connection.reactor.trace) is not None:
            outcome = {"id": self.id, "error": error and error.code}
            trace.span(f"{self.connection.client.label} waits", self.what, self.since, outcome)
        if error is None:
            try:
                (then or self.answer)(result)
            except Exception as failure:
                error = as_error(failure)
        if error is not None:
            self.connection.send_error(self.id, error)
