"""One offer of a model to the daemon: tasks come in one at a time, and each gets a result."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from execsvc.errors import Error, error_to_wire
from execsvc.items.codec import Body, decode
from execsvc.serving.signature import Signature
from execsvc.wire.offers import pack_signature
from execsvc_client.core.calls import Call, wait_for_daemon
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import ReceivedItem, Steps
from execsvc_client.core.staging import Staging

if TYPE_CHECKING:
    from execsvc_client.functions.function import BaseFunction


def is_function(model: object) -> "TypeGuard[BaseFunction]":
    """There can be none before their module is loaded, which this spares."""
    module = sys.modules.get("execsvc_client.functions.function")
    return isinstance(model, getattr(module, "BaseFunction", ()))


class Offer(Call):
    spin_seconds = 0.0

    def __init__(self, link: Link, limits: Limits) -> None:
        super().__init__(link)
        self.stopped: set[int] = set()
        """Generations that nobody reads any more. The word may overtake their first task."""
        self._limits = limits
        self._task: ReceivedItem | None = None
        self._received = 0

    def on_items(self, first: int, items: Sequence[ReceivedItem], last: bool) -> None:
        if first >= self._received:
            self._task, self._received = items[0], first + 1

    def on_stopped(self, generation: int) -> None:
        self.stopped.add(generation)

    def on_link_ended(self) -> None:
        self._task = None

    def open(
        self, name: str, signature: Signature, config: Mapping[str, Any], origin: int | None
    ) -> None:
        fields = (name, pack_signature(signature), config, origin)
        with self.link.lock:
            self.link.send(self.message("model.serve", self._limits, *fields))

    def next_task(self) -> Steps[Any]:
        """Raises why the offer has ended, once it has."""

        def arrived() -> bool:
            return self.done or self._task is not None

        with self.link.lock:
            self.link.collect()  # The last task's inputs, whose slot can serve for the next.
        yield from wait_for_daemon(self.link, self, arrived, self._limits)
        task, self._task = self._task, None
        if self.error is not None:
            raise self.error.copy()
        self.link.check()
        if task is None:
            raise self.link.garbled("end to an offer, which gives no reason")
        return decode(*task[:2])

    def reply(self, body: Body | None) -> Steps[None]:
        if body is None:
            self.link.tell(("model.result", self.id))
            return
        staging = Staging(self.link)
        try:
            yield from staging.stage(body, UNLIMITED)
            staging.send(("model.result", self.id, body.layout, staging.body))
        finally:
            staging.discard()

    def refuse(self, error: Error) -> None:
        self.link.tell(("model.result", self.id, None, None, error_to_wire(error)))

    def withdraw(self) -> None:
        self._task = None
        if not self.done:
            self.done = True
            self.link.parties.pop(self.id, None)
            self.link.tell(("cancel", self.id))
