"""Sends the items of one call or reader in order, at the pace of the connection."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from execsvc.errors import Error
from execsvc.queues.entries import take_first
from execsvc.wire.frames import Message
from execsvc.wire.limits import INLINE_BYTES
from execsvc.wire.outbox import Transfer
from execsvc.wire.runs import LONGEST_RUN
from execsvc_server.memory.payload import Payload
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party

_FRAME_BYTES = 2**16
_SHORTEST_RUN = 8
_REFERENCE_BYTES = 32
_DESCRIPTION_BYTES = 32

Item = tuple[Any, ...]
Describe = Callable[[Payload], tuple[Any, ...]]


def only_item(id: int, layout: bytes, body: bytes) -> Message:
    """Return the whole answer to a call whose one item is small, and so needs no `Delivery`."""
    return ("items", id, 0, ((layout, body),), True)


class Delivery(Party):
    def __init__(self, connection: Connection, id: int, describe: Describe | None = None) -> None:
        """With `describe`, the items are only shown: they are read-only, and have more fields."""
        self.sent = 0
        self._describe = describe
        self._connection = connection
        self._id = id
        self._unsent: deque[Payload] = deque()
        self._transfer: Transfer | None = None
        self._error: Error | None = None
        self._last = False
        self._ended = False

    @property
    def transferring(self) -> bool:
        return self._transfer is not None

    def send(self, payloads: Iterable[Payload], last: bool = False) -> None:
        if not self._ended:
            self._unsent += payloads
            self._last = last
            self._continue()

    def send_error(self, error: Error) -> None:
        """Tell the client, after the items that are still on their way."""
        if not self._ended:
            self._error = error
            self._continue()

    def end(self) -> None:
        self._ended = True
        self._unsent.clear()
        self._error = None
        if self._transfer is not None:
            self._connection.abandon_transfer(self._transfer)
            self._transfer = None

    def work(self) -> str | None:
        return "unread replies"

    def _continue(self) -> None:
        connection = self._connection
        while self._unsent and self._transfer is None:
            if connection.congested:
                connection.when_drained(self._continue)
                return
            if len(self._unsent) >= _SHORTEST_RUN and connection.takes_runs and self._send_run():
                continue
            if items := self._next_frame():
                self._announce("items", len(items), items)
            else:
                data = memoryview(self._unsent[0].data)
                self._transfer = connection.begin_transfer(data, self._transferred)
        if self._error is not None and not self._unsent:
            connection.send_error(self._id, self._error)
            self._error = None

    def _send_run(self) -> bool:
        """Send the first items as one, if they are small and alike. Returns whether."""
        unsent = self._unsent
        layout, nbytes = unsent[0].layout, unsent[0].nbytes
        if not 0 < nbytes <= _FRAME_BYTES // _SHORTEST_RUN:
            return False
        first = list(itertools.islice(unsent, min(_FRAME_BYTES // nbytes, LONGEST_RUN)))
        bodies = [each.data for each in first if each.layout is layout and each.nbytes == nbytes]
        count = len(bodies)
        if count < len(first) or (self._describe and any(map(self._describe, first))):
            return False
        take_first(unsent, count)
        self._announce("items.run", count, layout, count, b"".join(bodies))
        return True

    def _next_frame(self) -> list[Item]:
        unsent, refer, describe = self._unsent, self._connection.bodies.refer, self._describe
        items: list[Item] = []
        room = _FRAME_BYTES
        while unsent and room > 0:
            payload = unsent[0]
            layout = payload.layout
            if payload.offset is None and payload.nbytes < INLINE_BYTES:
                items.append((layout, payload.data))
                room -= len(layout) + payload.nbytes
            elif (body := refer(payload, describe is not None)) is not None:
                items.append((layout, body))
                room -= len(layout) + _REFERENCE_BYTES
            else:
                break
            if describe is not None and (description := describe(payload)):
                items[-1] += description
                texts = [len(field) for field in description if type(field) is str]
                room -= _DESCRIPTION_BYTES + sum(texts)
            unsent.popleft()
        return items

    def _transferred(self) -> None:
        assert self._transfer is not None
        transfer, self._transfer = self._transfer, None
        payload = self._unsent.popleft()
        description = () if self._describe is None else self._describe(payload)
        self._announce("items", 1, [(payload.layout, transfer.id, *description)])
        self._continue()

    def _announce(self, name: str, count: int, *fields: Any) -> None:
        last = self._last and not self._unsent
        self._connection.send((name, self._id, self.sent, *fields, last))
        self.sent += count
        if last:
            self._connection.forget(self._id, self)
