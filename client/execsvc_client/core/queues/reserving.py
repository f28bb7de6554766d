"""`Writer.reserve`: an item that is filled in place, then put."""

import operator
from typing import Any

import numpy as np

from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError
from execsvc.items.codec import plan_reservation
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.writer import WriterCore
from execsvc_client.core.staging import Staging


class ReservationCore:
    def __init__(
        self,
        writer: WriterCore,
        specs: object,
        extra: object,
        id: Any,
        priority: Any,
        limits: Limits,
    ) -> None:
        try:
            self._tags = writer.checked_tags(id, priority)
            self._plan = plan_reservation(specs, extra)
            writer.queue.settings.check_item(self._plan.layout, self._plan.nbytes)
        except Error as error:
            writer.counted(error)
            raise
        self._writer = writer
        self._limits = limits
        self._staging = Staging(writer.link)
        self._private: Bytes | None = None
        self._entered = False
        self._parts: list[Any] = []
        self.item: Any = None

    def enter(self) -> Steps[None] | None:
        """Open `item` at once if that needs no waiting. Otherwise return the steps to do it."""
        if self._entered:
            raise FailedPreconditionError("a reservation holds one item; call reserve() again")
        self._entered = True
        writer, nbytes = self._writer, self._plan.nbytes
        if nbytes >= INLINE_BYTES and self._limits.token is None and writer.can_put():
            target = self._staging.claim_slot_at_hand(nbytes)
            if target is not None:
                self._open(target)
                return None
        return writer.counting(self._enter())

    def commit(self) -> Steps[None] | None:
        """Put the item at once if that needs no waiting. Otherwise return the steps to do it."""
        writer, plan, staging = self._writer, self._plan, self._staging
        if type(self.item) is not np.ndarray:
            self._check_nothing_was_replaced()
        self._seal()
        if self._private is None and writer.commit(
            plan.layout, staging.body, plan.nbytes, staging, self._tags
        ):
            return writer.until_written(self._limits) if writer.link.stuck else None
        return writer.counting(self._commit())

    def discard(self) -> None:
        self._seal()
        self._private = None
        self._staging.discard()

    def _open(self, target: Bytes) -> None:
        self.item = self._plan.open(target)
        self._parts = _parts_of(self.item)

    def _check_nothing_was_replaced(self) -> None:
        now = _parts_of(self.item)
        if len(now) != len(self._parts) or any(map(operator.is_not, now, self._parts)):
            self.discard()
            error = InvalidArgumentError(
                "an entry of a reserved item was replaced, added or removed, so it was not put; "
                'fill arrays in place, as in item["image"][...] = frame, and pass values in extra='
            )
            self._writer.counted(error)
            raise error.copy()

    def _seal(self) -> None:
        """A write after the block would change a queued item, or a later one: make it an error."""
        for part in self._parts:
            if type(part) is np.ndarray:
                part.setflags(write=False)
        self.item, self._parts = None, []

    def _enter(self) -> Steps[None]:
        nbytes = self._plan.nbytes
        try:
            yield from self._writer.wait_for_room(self._limits)
            target = None
            if nbytes >= INLINE_BYTES:
                target = yield from self._staging.claim_slot(nbytes, self._limits)
            if target is None:
                target = self._private = np.empty(nbytes, np.uint8)
            self._open(target)
        except BaseException:
            self.discard()
            raise

    def _commit(self) -> Steps[None]:
        plan, staging = self._plan, self._staging
        try:
            if self._writer.link.inherited:
                return
            # The time spent filling the item was the caller's own, so the deadline starts again.
            limits = self._limits.restarted()
            if self._private is not None and plan.nbytes < INLINE_BYTES:
                staging.body = self._private.tobytes()
            elif self._private is not None:
                yield from staging.upload([self._private.data], limits)
            yield from self._writer.send_staged(
                plan.layout, plan.nbytes, staging, self._tags, limits
            )
        finally:
            self.discard()


def _parts_of(item: Any) -> list[Any]:
    """Return the item's keys and leaves."""
    if type(item) is dict:
        return [*item, *_parts_of(list(item.values()))]
    if type(item) in (list, tuple):
        return [part for child in item for part in _parts_of(child)]
    return [item]
