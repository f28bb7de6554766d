"""Leases that the caller ends, one by one or together."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from execsvc.checks import check_delay, check_lifetime, check_reason
from execsvc.errors import Error, FailedPreconditionError, InvalidArgumentError, stale_lease
from execsvc.items.codec import encode
from execsvc.queues.entries import ItemId, Rank
from execsvc.queues.settings import BatchRule
from execsvc_client.core.calls import Call, PatientCall, request
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, Steps, Tracker
from execsvc_client.core.queues.queue import BaseQueue, QueueCore, core_of
from execsvc_client.core.queues.shown import Described, Shown, checked_descriptions, ready_items
from execsvc_client.core.source import open_link
from execsvc_client.core.staging import request_with_body
from execsvc_client.core.tokens import BaseToken

_CLOSED = "the lease's holder closed its client"
_DROPPED = "the lease was dropped with no ack or nack"


class _Unsettled(Party):
    """Outlives the caller's leases, in order to give back those that it leaves lying."""

    def __init__(self, link: Link, id: int) -> None:
        super().__init__()
        self.link = link
        self.id = id
        self.indexes: dict[int, Tracker] = {}
        """Each with a weak reference to what can still settle it."""
        self.was_dropped = False

    def on_dropped(self) -> None:
        if lying := [index for index, holder in list(self.indexes.items()) if holder() is None]:
            self.was_dropped = True
            self.link.outbox.add(self.nack_unheard(lying, _DROPPED))
            self.settle(lying)

    def on_link_ended(self) -> None:
        if self.link.closed_on_purpose:
            self.link.outbox.add(self.nack_unheard(list(self.indexes), _CLOSED))

    def nack_unheard(self, indexes: Sequence[int], reason: str | None) -> tuple[Any, ...]:
        return ("lease.nack", 0, None, None, self.id, indexes, reason, None)

    def settle(self, indexes: Sequence[int]) -> None:
        for index in indexes:
            self.indexes.pop(index, None)
        if not self.indexes:
            self.link.parties.pop(self.id, None)


class Holding:
    """What one call has leased, by index."""

    def __init__(self, link: Link, id: int, items: list[Any]) -> None:
        self.items: list[Described] = items
        self.ready = ready_items(items)
        self._link = link
        self.id = id
        self._acked: set[int] = set()
        unsettled = self._unsettled = link.parties[id] = _Unsettled(link, id)
        self.note_dropped = link.dropped.append
        tracker = Tracker(self, self.note_dropped)
        tracker.id = id
        self.trackers = unsettled.indexes = dict.fromkeys(range(len(items)), tracker)

    @classmethod
    def acquire(
        cls, queue: QueueCore, ttl: object, batch: BatchRule | None, limits: Limits
    ) -> Steps["Holding"]:
        rule = (None, None) if batch is None else (batch.count, batch.within)
        fields = (queue.id, check_lifetime("ttl", ttl), *rule)
        link = yield from open_link(queue.source, limits)
        call = Call(link) if batch is None else PatientCall(link)
        try:
            yield from call.make("lease", limits, fields)
            if not call.items:
                raise link.garbled("answer to lease")
            return cls(link, call.id, checked_descriptions(link, call.items))
        except BaseException:
            link.parties.pop(call.id, None)
            call.items = []
            if call.error is None:
                link.tell(("cancel", call.id))
            raise

    def open_indexes(self) -> list[int]:
        return list(self._unsettled.indexes)

    def ack(self, indexes: Sequence[int], limits: Limits) -> Steps[None]:
        if self._acked:
            indexes = [index for index in indexes if index not in self._acked]
        if indexes:
            call = Call(self._link) if len(indexes) == 1 else PatientCall(self._link)
            steps = call.make("lease.ack", limits, (self.id, indexes))
            lost = yield from self._settling(indexes, steps)
            self._acked.update(set(indexes).difference(lost))
            _check_none_lost(lost, indexes)

    def forward(
        self, index: int, forward: object, id: object, priority: object, limits: Limits
    ) -> Steps[None]:
        if not isinstance(forward, tuple | list) or len(forward) != 2:
            raise InvalidArgumentError(f"forward must be (queue, item), not {forward!r:.80}")
        target, body = core_of(forward[0]), encode(forward[1])
        target.settings.check_item(body.layout, body.nbytes)
        fields = (
            self.id,
            index,
            target.settings.check_id(id),
            target.settings.check_priority(priority),
        )
        steps = request_with_body(self._link, "lease.forward", limits, target.id, body, *fields)
        yield from self._settling([index], steps)
        self._acked.add(index)

    def nack(
        self, indexes: Sequence[int], error: object, delay: object, limits: Limits
    ) -> Steps[None]:
        fields = (self.id, indexes, _reason_for(error), check_delay(delay))
        if indexes:
            steps = request(self._link, "lease.nack", limits, *fields)
            _check_none_lost((yield from self._settling(indexes, steps)), indexes)

    def extend(self, indexes: Sequence[int], ttl: object, limits: Limits) -> Steps[None]:
        ttl = check_lifetime("ttl", ttl)
        if indexes:
            steps = request(self._link, "lease.extend", limits, self.id, indexes, ttl)
            _check_none_lost((yield from steps), indexes)

    def leave(self, indexes: Sequence[int], error: BaseException | None) -> Steps[None] | None:
        """End a `with` block. Returns what is left to wait for."""
        indexes = [index for index in indexes if index in self._unsettled.indexes]
        if not indexes or self._link.inherited:
            return None
        if error is None:
            return self.ack(indexes, UNLIMITED)
        if isinstance(error, Exception):
            return self._nack_quietly(indexes, error)
        self.abandon(indexes, error)  # Ctrl-C and cancellation do not wait.
        return None

    def abandon(self, indexes: Sequence[int], error: BaseException) -> None:
        if indexes := [index for index in indexes if index in self._unsettled.indexes]:
            self._link.tell(self._unsettled.nack_unheard(indexes, _reason_for(error)))
            self._unsettled.settle(indexes)

    def _nack_quietly(self, indexes: Sequence[int], error: Exception) -> Steps[None]:
        """The caller's own exception matters more. The items go back in any case."""
        with contextlib.suppress(Error):
            yield from self.nack(indexes, error, 0, UNLIMITED)

    def _settling(self, indexes: Sequence[int], steps: Steps[Any]) -> Steps[Any]:
        try:
            answer = yield from steps
        except FailedPreconditionError:
            self._unsettled.settle(indexes)  # Expired. The block's exit need not say so again.
            raise
        self._unsettled.settle(indexes)
        return answer


def _check_none_lost(lost: Sequence[int], asked: Sequence[int]) -> None:
    if lost:
        raise stale_lease(len(lost), len(asked))


def _reason_for(error: object) -> str | None:
    if isinstance(error, BaseException):
        kind = type(error).__name__
        try:
            error = f"{kind}: {error}".removesuffix(": ")
        except Exception:
            error = kind
    return check_reason(error)


class Settling:
    """What one lease and a batch of them have in common."""

    _holding: Holding

    @property
    def _indexes(self) -> Sequence[int]:
        return self._holding.open_indexes()

    def _extend(
        self,
        ttl: float | None = 30,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Expire `ttl` seconds from now."""
        return self._holding.extend(self._indexes, ttl, Limits(timeout, cancel))

    def _nack(
        self,
        error: str | BaseException | None = None,
        delay: float = 0,
        *,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """End the attempt as failed. The next one may start after `delay` seconds."""
        return self._holding.nack(self._indexes, error, delay, Limits(timeout, cancel))

    def _ack_all(
        self, *, timeout: float | None = None, cancel: BaseToken | None = None
    ) -> Steps[None]:
        return self._holding.ack(self._indexes, Limits(timeout, cancel))


class BaseLease(Shown, Settling):
    def __init__(self, holding: Holding, index: int = 0) -> None:
        self._holding = holding
        self._index = index
        self._described = holding.items[index]
        self._item = holding.ready[index]
        tracker = holding.trackers[index] = Tracker(self, holding.note_dropped)
        tracker.id = holding.id

    @property
    def attempt(self) -> int:
        """1 on the first delivery."""
        return int(self._description[0]) + 1

    def __repr__(self) -> str:
        return f"<execsvc lease, id={self.id!r}, attempt {self.attempt}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a lease belongs to the process that took it; pickle its .item instead")

    @property
    def _indexes(self) -> Sequence[int]:
        return (self._index,)

    def _ack(
        self,
        forward: tuple[BaseQueue, Any] | None = None,
        *,
        id: ItemId | None = None,
        priority: Rank | None = None,
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Steps[None]:
        """Take the item for good.

        With `forward=(queue, result)`, the result is enqueued in the same step, with this `id` and
        `priority`. If that fails, the lease is still held.
        """
        limits = Limits(timeout, cancel)
        if forward is not None:
            return self._holding.forward(self._index, forward, id, priority, limits)
        if id is not None or priority is not None:
            raise InvalidArgumentError("id and priority are those of the item in forward=")
        return self._holding.ack(self._indexes, limits)


LeaseT = TypeVar("LeaseT", bound=BaseLease)


class LoopWatch:
    """A loop that never acks would otherwise go round the same items for ever, in silence."""

    def __init__(self) -> None:
        self._previous: _Unsettled | None = None

    def check(self, lease: LeaseT) -> LeaseT:
        previous, self._previous = self._previous, lease._holding._unsettled
        # Another consumer may have dropped the item, which is no fault of a loop that acks.
        if previous and (previous.indexes or previous.was_dropped) and lease.error == _DROPPED:
            warnings.warn(
                f"an item came back because {_DROPPED}; use each lease in a with block, or ack it",
                RuntimeWarning,
                stacklevel=3,
            )
        return lease
