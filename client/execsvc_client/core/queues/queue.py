"""A reference to a queue, and the plain calls on it."""

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from execsvc.checks import check_name, check_reason
from execsvc.errors import Error, InvalidArgumentError, UnavailableError
from execsvc.items.arrays import wants_torch
from execsvc.items.batches import check_pad, encode_batch, stack_items
from execsvc.items.codec import Body, decode, encode
from execsvc.items.layout import parse_layout
from execsvc.items.spec import pack_spec, unpack_spec
from execsvc.queues.settings import BatchRule, OnFull, Order, QueueSettings, check_settings
from execsvc.wire.limits import MAX_COUNT
from execsvc_client.core.calls import Call, request, wait_until_written
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, ask, open_link
from execsvc_client.core.staging import request_with_body

Arrays = Literal["numpy", "torch"]

_NAMES_HERE = {
    "put": "enqueue(item), or put on a writer()",
    "get": "dequeue(), or get on a reader()",
    "put_nowait": "enqueue(item, timeout=0)",
    "get_nowait": "dequeue(timeout=0)",
    "qsize": "size()",
}
"""For those of the standard library's queues."""


def _memory_in(facts: dict[str, Any]) -> int:
    whole: int = facts["max_memory"]
    share = facts.get("max_client_memory")
    return min(whole, share) if type(share) is int else whole


@dataclass(frozen=True, slots=True)
class QueueCore:
    source: LinkSource
    id: int
    settings: QueueSettings
    worker: str | None = None
    """The name of its daemon."""
    memory: int = MAX_COUNT
    """What that daemon lets a client use, for a session that starts while still connecting."""

    @classmethod
    def open(
        cls, source: LinkSource, name: str, create: bool, limits: Limits, **given: Any
    ) -> Steps["QueueCore"]:
        name = check_name("queue", name)
        if given["spec"] is not None:
            given["spec"] = pack_spec(given["spec"])
        asked = check_settings(given)
        link = yield from open_link(source, limits)
        found = yield from request(link, "queue.open", limits, name, bool(create), asked)
        known = QueueSettings.__dataclass_fields__.keys() & found["settings"]
        settings = QueueSettings(**{key: found["settings"][key] for key in known})
        assert link.facts is not None
        return cls(source, found["id"], settings, link.facts.get("worker"), _memory_in(link.facts))

    def memory_on(self, link: Link) -> int:
        return self.memory if link.facts is None else _memory_in(link.facts)

    def ask(self, name: str, limits: Limits, *fields: Any) -> Steps[Any]:
        return ask(self.source, name, limits, self.id, *fields)

    def close(self, cancel_pending_enqueues: bool, error: object, limits: Limits) -> Steps[None]:
        if isinstance(cancel_pending_enqueues, str | BaseException):
            raise InvalidArgumentError('to say why a queue closes, write close(error="why")')
        why = check_reason(error)
        yield from self.ask("queue.close", limits, bool(cancel_pending_enqueues), why)

    def enqueue(self, item: object, id: object, priority: object, limits: Limits) -> Steps[None]:
        try:
            body = encode(item)
            self.settings.check_item(body.layout, body.nbytes)
            ids = None if id is None else (self.settings.check_id(id),)
            priorities = None if priority is None else (self.settings.check_priority(priority),)
            yield from self._enqueue(body, limits, None, ids, priorities)
        except Error as error:
            _count_none_if_certain(error)
            raise

    def enqueue_batch(self, batch: object, ids: Any, priority: Any, limits: Limits) -> Steps[None]:
        settings = self.settings
        try:
            body = encode_batch(batch)
            if body.count:
                # The daemon checks each row's size. This refuses the clear cases before the copy.
                settings.check_item(body.layout, parse_layout(body.layout).array_bytes)
            if ids is not None:
                ids = list(map(settings.check_id, _one_for_each("ids", ids, body.count)))
            if isinstance(priority, numbers.Number):
                priority = [settings.check_priority(priority)]
            elif priority is not None:
                priorities = _one_for_each("priority", priority, body.count)
                priority = list(map(settings.check_priority, priorities))
            yield from self._enqueue(body, limits, body.count, ids, priority)
        except Error as error:
            _count_none_if_certain(error)
            raise

    def dequeue(
        self, limits: Limits, arrays: str, batch: BatchRule | None = None, pad: object = None
    ) -> Steps[Any]:
        wants_torch(arrays)
        if pad is not None:
            check_pad(pad)
        rule = (None, None, None) if batch is None else (batch.count, batch.within, batch.exact)
        link = yield from open_link(self.source, limits)
        call = Call(link)
        try:
            link.send(call.message("dequeue", limits, self.id, *rule))
            yield from call.answer(limits)
            if batch is None:
                item = decode(*call.first_item(), arrays)
            else:
                item = stack_items(call.items, pad, arrays)
            link.send(("ack", call.id, len(call.items)))
            if self.settings.durable:
                yield from self._wait_for_commit(link, item)
            elif link.stuck:
                yield from wait_until_written(link, limits)
            # No call follows, so no Ctrl-C can come between here and the caller.
            link.to_free += (call.id,)
            return item
        except BaseException:
            link.parties.pop(call.id, None)
            call.items = []
            if call.error is None:
                link.tell(("give_back", call.id, 0))
            raise

    def _wait_for_commit(self, link: Link, item: object) -> Steps[None]:
        try:
            yield from request(link, "queue.commit", UNLIMITED, self.id)
        except UnavailableError as error:
            error.outcome_unknown, error.item = True, item
            raise

    def _enqueue(self, body: Body, limits: Limits, *fields: Any) -> Steps[None]:
        link = yield from open_link(self.source, limits)
        yield from request_with_body(link, "enqueue", limits, self.id, body, *fields)


def core_of(queue: object) -> QueueCore:
    if not isinstance(queue, BaseQueue):
        raise InvalidArgumentError(f"expected a queue from svc.queue(), not {queue!r:.60}")
    return queue._queue


def _one_for_each(setting: str, values: Any, count: int) -> list[Any]:
    try:
        listed = None if isinstance(values, str | bytes) else list(values)
    except TypeError:
        listed = None
    if listed is None or len(listed) != count:
        raise InvalidArgumentError(
            f"{setting} must hold one value for each of the {count} items, not {values!r:.80}"
        )
    return listed


def _count_none_if_certain(error: Error) -> None:
    unknown = isinstance(error, UnavailableError) and error.outcome_unknown
    if error.enqueued is None and not unknown:
        error.enqueued = 0


class BaseQueue:
    """What is known of a queue without asking the daemon."""

    def __init__(self, queue: QueueCore) -> None:
        self._queue = queue

    @property
    def name(self) -> str:
        return self._queue.settings.name

    @property
    def capacity(self) -> int:
        return self._queue.settings.capacity

    @property
    def max_bytes(self) -> int:
        return self._queue.settings.max_bytes

    @property
    def spec(self) -> Any:
        packed = self._queue.settings.spec
        return None if packed is None else unpack_spec(packed)

    @property
    def durable(self) -> bool:
        return self._queue.settings.durable

    @property
    def order(self) -> Order:
        return self._queue.settings.order

    @property
    def on_full(self) -> OnFull:
        return self._queue.settings.on_full

    @property
    def max_age(self) -> float | None:
        return self._queue.settings.max_age

    @property
    def max_attempts(self) -> int | None:
        return self._queue.settings.max_attempts

    @property
    def dead_letter(self) -> str | None:
        return self._queue.settings.dead_letter

    @property
    def dedupe_window(self) -> int:
        return self._queue.settings.dedupe_window

    @property
    def exclusive(self) -> bool:
        return self._queue.settings.exclusive

    @property
    def writers(self) -> int | None:
        return self._queue.settings.writers

    if not TYPE_CHECKING:  # Or type checkers would accept any name.

        def __getattr__(self, name: str) -> Any:
            hint = f"; use {_NAMES_HERE[name]}" if name in _NAMES_HERE else ""
            message = f"{type(self).__name__!r} object has no attribute {name!r}{hint}"
            raise AttributeError(message, name=name, obj=self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseQueue) and self._queue.id == other._queue.id

    def __hash__(self) -> int:
        return self._queue.id

    def __repr__(self) -> str:
        return f"<execsvc queue {self.name!r}, capacity {self.capacity}>"
