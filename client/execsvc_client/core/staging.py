"""Gets a body to where a message can name it: in the frame, in a slot, or sent as a transfer."""

from collections.abc import Iterable
from typing import Any

from execsvc.errors import ResourceExhaustedError, UnavailableError
from execsvc.items.codec import Body
from execsvc.wire.frames import Message, pack_frame
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import INLINE_BYTES
from execsvc.wire.outbox import Transfer
from execsvc_client.core.calls import Call, request, wait_for_daemon, wait_locally
from execsvc_client.core.limits import Limits
from execsvc_client.core.link import Link
from execsvc_client.core.party import Steps
from execsvc_client.core.shared_memory import Slot


class Staging:
    """Until `used` is set, `discard` undoes it all, so an item goes whole or not at all."""

    __slots__ = ("_link", "_slot", "_transfer", "_unbegun", "body", "used")

    def __init__(self, link: Link) -> None:
        self.body: Any = None
        self.used = False
        self._link = link
        self._slot: Slot | None = None
        self._transfer: Transfer | None = None
        self._unbegun = False

    def stage(self, body: Body, limits: Limits) -> Steps[None]:
        if body.nbytes < INLINE_BYTES:
            self.body = body.tobytes()
        elif (target := (yield from self.claim_slot(body.nbytes, limits))) is not None:
            body.write_into(target)
        else:
            self._check_before_transfer(body)
            yield from self.upload(body.buffers(), limits)

    def snapshot(self, body: Body) -> None:
        """Stage without waiting. `advance` then says when the message may follow."""
        link = self._link
        if body.nbytes < INLINE_BYTES:
            self.body = body.tobytes()
        elif (target := self.claim_slot_at_hand(body.nbytes)) is not None:
            body.write_into(target)
        else:
            self._check_before_transfer(body)
            self.prepare_transfer([memoryview(body.tobytes())])
            if link.shared is not None:
                link.tell(("slot.request", 0, None, None, body.nbytes))  # For the next one.

    def advance(self) -> bool:
        """Begin the transfer, if there is one. Returns whether the body is in place."""
        if self._transfer is None:
            return True
        if self._unbegun:
            self._unbegun = False
            self._link.outbox.begin(self._transfer)
        return self._transfer.done

    def claim_slot_at_hand(self, nbytes: int) -> Bytes | None:
        link, shared = self._link, self._link.shared
        if shared is None:
            return None
        with link.lock:
            self._slot = slot = shared.take_slot(nbytes)
            if slot is None:
                link.catch_up()
                self._slot = slot = shared.take_slot(nbytes)
        if slot is None:
            return None
        if slot.cold and not shared.back_with_pages(slot.offset, nbytes):
            self.discard()
            return None
        self.body = (slot.offset, nbytes)
        return shared.view(slot.offset, nbytes)

    def claim_slot(self, nbytes: int, limits: Limits) -> Steps[Bytes | None]:
        """Return shared memory to write the body into, or None if there is none to be had."""
        link = self._link
        target = self.claim_slot_at_hand(nbytes)
        if target is None and link.shared is not None:
            try:
                granted = yield from request(link, "slot.request", limits, nbytes)
            except UnavailableError as error:
                error.outcome_unknown = False
                raise
            if granted:
                target = self.claim_slot_at_hand(nbytes)
        return target

    def upload(self, buffers: Iterable[memoryview], limits: Limits) -> Steps[None]:
        link = self._link
        transfer = self.prepare_transfer(buffers)
        with link.lock:
            link.check()
            link.collect()  # The body may need the memory of what was dropped.
            self.advance()
            link.flush()
        if limits.timeout != 0:
            yield from wait_locally(link, link.changes, lambda: transfer.done, limits, "sending")
            return
        # timeout=0 is about the daemon's present state, and sending is not waiting for a change.
        try:
            while not transfer.done:
                yield from self._wait_for_next_chunk(transfer, limits)
        except UnavailableError as error:
            error.outcome_unknown = False
            raise

    def send(self, message: Message) -> None:
        link = self._link
        with link.lock:
            link.check()
            link.collect()
            frame = pack_frame(message, link.outbox.frame_limit)
            link.outbox.frames += frame
            self.used = True
            link.flush()

    def discard(self) -> None:
        if self.used:
            return
        link, slot, transfer = self._link, self._slot, self._transfer
        self._slot = self._transfer = None
        with link.lock:
            if link.failure is not None:
                return
            if slot is not None and link.shared is not None:
                link.shared.return_slot(slot)
            if transfer is not None and not self._unbegun:
                link.outbox.abandon(transfer)
                link.flush()

    def prepare_transfer(self, buffers: Iterable[memoryview]) -> Transfer:
        transfer = Transfer(self._link.new_ids(), buffers, self._link.changes.wake)
        self._transfer, self._unbegun, self.body = transfer, True, transfer.id
        return transfer

    def _wait_for_next_chunk(self, transfer: Transfer, limits: Limits) -> Steps[None]:
        link, left = self._link, len(transfer.chunks)
        yield from wait_for_daemon(
            link, link.changes, lambda: transfer.done or len(transfer.chunks) < left, limits
        )

    def _check_before_transfer(self, body: Body) -> None:
        self._link.check_nesting(body.layout)
        check_can_fit(self._link, body.nbytes)


def check_can_fit(link: Link, nbytes: int) -> None:
    if (facts := link.facts) is not None and nbytes > facts["max_memory"]:
        raise ResourceExhaustedError(
            f"{nbytes} bytes can never fit the daemon's max_memory of {facts['max_memory']}; "
            "split the item or raise max_memory"
        )


def request_with_body(
    link: Link, name: str, limits: Limits, target: int | str, body: Body, *fields: Any
) -> Steps[Call]:
    """Make a call whose fields are `target`, the body's layout, the body, and `fields`."""
    if body.nbytes < INLINE_BYTES:
        call = Call(link)
        yield from call.make(name, limits, (target, body.layout, body.tobytes(), *fields))
    else:
        call = yield from send_with_body(link, name, limits, target, body, *fields)
        yield from call.answer(limits)
    return call


def send_with_body(
    link: Link, name: str, limits: Limits, target: int | str, body: Body, *fields: Any
) -> Steps[Call]:
    """Like `request_with_body`, without waiting for the answer."""
    staging, call = Staging(link), Call(link)
    try:
        limits.check_token()
        yield from staging.stage(body, limits)
        staging.send(call.message(name, limits, target, body.layout, staging.body, *fields))
    except BaseException:
        link.parties.pop(call.id, None)
        staging.discard()
        if staging.used:
            link.tell(("cancel", call.id))
        raise
    return call
