"""A reference to a queue, and the plain calls on it."""

from dataclasses import dataclass
from typing import Any, Literal

from execsvc.checks import check_count, check_name
from execsvc.errors import Error, InvalidArgumentError, UnavailableError
from execsvc.items.arrays import wants_torch
from execsvc.items.batches import check_pad, encode_batch, stack_items
from execsvc.items.codec import Body, decode, encode
from execsvc.items.layout import parse_layout
from execsvc.items.spec import pack_spec, unpack_spec
from execsvc.queues.settings import BatchRule, QueueSettings
from execsvc_client.core.calls import Call, request, wait_until_written
from execsvc_client.core.limits import Limits
from execsvc_client.core.party import Steps
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.staging import request_with_body

Arrays = Literal["numpy", "torch"]


@dataclass(frozen=True, slots=True)
class QueueCore:
    source: LinkSource
    id: int
    settings: QueueSettings

    @classmethod
    def open(
        cls,
        source: LinkSource,
        name: str,
        capacity: int | None,
        max_bytes: int | None,
        spec: object,
        create: bool,
        limits: Limits,
    ) -> Steps["QueueCore"]:
        fields = (
            check_name("queue", name),
            bool(create),
            None if capacity is None else check_count("capacity", capacity),
            None if max_bytes is None else check_count("max_bytes", max_bytes),
            None if spec is None else pack_spec(spec),
        )
        link = yield from open_link(source, limits)
        found = yield from request(link, "queue.open", limits, *fields)
        settings = QueueSettings(name, found["capacity"], found["max_bytes"], found["spec"])
        return cls(source, found["id"], settings)

    def ask(self, name: str, limits: Limits, *fields: Any) -> Steps[Any]:
        link = yield from open_link(self.source, limits)
        return (yield from request(link, name, limits, self.id, *fields))

    def close(self, cancel_pending_enqueues: bool, error: object, limits: Limits) -> Steps[None]:
        if isinstance(cancel_pending_enqueues, str | BaseException):
            raise InvalidArgumentError('to say why a queue closes, write close(error="why")')
        if not (error is None or isinstance(error, str | BaseException)):
            raise InvalidArgumentError(f"error must be a str that says why, not {error!r:.80}")
        why = None if error is None else str(error).encode(errors="backslashreplace").decode()
        yield from self.ask("queue.close", limits, bool(cancel_pending_enqueues), why)

    def enqueue(self, item: object, limits: Limits) -> Steps[None]:
        try:
            body = encode(item)
            self.settings.check_item(body.layout, body.nbytes)
            yield from self._enqueue(body, None, limits)
        except Error as error:
            _count_none_if_certain(error)
            raise

    def enqueue_batch(self, batch: object, limits: Limits) -> Steps[None]:
        try:
            body = encode_batch(batch)
            if body.count:
                # The daemon checks each row's size. This refuses the clear cases before the copy.
                self.settings.check_item(body.layout, parse_layout(body.layout).array_bytes)
            yield from self._enqueue(body, body.count, limits)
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
                item = decode(*call.items[0], arrays)
            else:
                item = stack_items(call.items, pad, arrays)
            link.send(("ack", call.id, len(call.items)))
            if link.stuck:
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

    def _enqueue(self, body: Body, count: int | None, limits: Limits) -> Steps[None]:
        link = yield from open_link(self.source, limits)
        yield from request_with_body(link, "enqueue", limits, self.id, body, count)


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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseQueue) and self._queue.id == other._queue.id

    def __hash__(self) -> int:
        return self._queue.id

    def __repr__(self) -> str:
        return f"<execsvc queue {self.name!r}, capacity {self.capacity}>"
