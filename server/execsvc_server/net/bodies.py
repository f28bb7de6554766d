"""The three ways a body travels on one connection: in the frame, in a slot or as a transfer."""

import contextlib
import functools
import itertools
import weakref
from typing import TYPE_CHECKING, Any

from execsvc.errors import Error, InvalidArgumentError
from execsvc.items.grammar import check_nesting
from execsvc.items.layout import parse_layout
from execsvc.wire.inbox import Bytes
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.memory.arena import Allotment, Arena, Slot
from execsvc_server.memory.budget import Charge
from execsvc_server.memory.packing import allocate_in_slot
from execsvc_server.memory.payload import OVERHEAD_BYTES, Payload, owner_of
from execsvc_server.net.burst import Burst
from execsvc_server.net.party import Party

if TYPE_CHECKING:
    from execsvc_server.net.connection import Connection

WireBody = bytes | int | tuple[Any, ...]

_NEGLIGIBLE_LAYOUT_BYTES = 1024


class Bodies(Party):
    def __init__(self, connection: "Connection") -> None:
        daemon, client = connection.daemon, connection.client
        self.slots = daemon.arena and Allotment(daemon.arena, client.shared)
        """The client's share, whether or not it can see it."""
        self.arena: Arena | None = None
        """Set if the client has mapped it."""
        self.granted: dict[int, Slot] = {}
        """Slots that the client may write, by offset."""
        self.pinned: dict[int, object] = {}
        """Slots that the client may still see, by pin."""
        self._budget = client.memory
        self._kept = client.kept
        self._max_nesting = daemon.settings.max_nesting
        # Weak, or each closed connection would be a cycle. Only its witness outlives it.
        self._connection: Connection = weakref.proxy(connection)
        self._inbox = connection.inbox
        self._slots_owed: dict[int, int] = {}
        self._pins = itertools.count()

    def transfer_into_slots(self) -> None:
        """From now on. A warm slot takes no page faults, and can be passed to a program."""
        self._inbox.allocate = functools.partial(allocate_in_slot, self.slots, self._budget)

    def receive_item(self, packed_layout: bytes, body: WireBody) -> Payload:
        """Take a body, checked so that it cannot trip the reader who gets it."""
        payload = self.receive(packed_layout, body)
        layout = parse_layout(packed_layout)
        if not layout.length_decides or layout.fixed_bytes != payload.nbytes:
            layout.check(payload.data)
        if layout.depth > self._max_nesting:
            check_nesting(layout.depth, self._max_nesting)
        payload.layout = layout.packed
        return payload

    def receive_rows(self, packed_layout: bytes, body: WireBody, count: int) -> list[Payload]:
        batch = self.receive(packed_layout, body)
        check_nesting(parse_layout(packed_layout).depth, self._max_nesting)
        return batch.rows(count, self._budget)

    def receive_run(self, packed_layout: bytes, bodies: list[bytes]) -> list[Payload]:
        """Take inline bodies of one layout and one length. They share a charge."""
        layout, nbytes = parse_layout(packed_layout), len(bodies[0])
        if not layout.length_decides or layout.fixed_bytes != nbytes:
            for body in bodies:
                layout.check(body)
        if layout.depth > self._max_nesting:
            check_nesting(layout.depth, self._max_nesting)
        total = len(bodies) * (nbytes + OVERHEAD_BYTES) + len(packed_layout)
        return Payload.run_of(layout.packed, bodies, Charge(self._budget, total, "an item"))

    def receive(self, layout: bytes, body: WireBody) -> Payload:
        if isinstance(body, bytes):
            charge = Charge(self._budget, len(body) + len(layout) + OVERHEAD_BYTES, "an item")
            return Payload(layout, body, charge)
        if isinstance(body, int):
            try:
                return self._transferred(layout, self._inbox.transferred(body))
            finally:
                self._inbox.forget(body)
        if (
            len(body) < 2
            or not type(body[0]) is type(body[1]) is int
            or body[0] not in self.granted
        ):
            raise InvalidArgumentError(f"{body!r:.80} is not [offset, nbytes] of a granted slot")
        offset, nbytes = body[:2]
        slot = self.granted.pop(offset)
        if not 0 <= nbytes <= slot.size:
            raise InvalidArgumentError(f"{nbytes} bytes do not fit a slot of {slot.size}")
        assert self.arena is not None
        self._replace(slot)
        if len(layout) > _NEGLIGIBLE_LAYOUT_BYTES:
            slot.layout_charge = self._charge_beside(layout, nbytes)
        return Payload(layout, self.arena.view[offset : offset + nbytes], slot, offset)

    def discard(self, body: WireBody | list[bytes] | None) -> None:
        """Free the slot or transfer of a message that is refused."""
        if isinstance(body, int | tuple):
            with contextlib.suppress(Error):
                self.receive(b"", body)

    def open_burst(self, offset: int) -> Burst:
        """The slot stays granted until `close_burst`, since the client goes on writing to it."""
        slot = self.granted.get(offset)
        if slot is None or self.arena is None:
            raise InvalidArgumentError(f"{offset} is not the offset of a granted slot")
        self._replace(slot)
        return Burst(offset, self.arena.view[offset : offset + slot.size])

    def close_burst(self, burst: Burst) -> None:
        self.granted.pop(burst.offset, None)

    def length_of(self, body: WireBody) -> int:
        """Return what the sender counted against its window, even if the body is refused."""
        if isinstance(body, bytes):
            return len(body)
        if isinstance(body, int):
            return self._inbox.length_of(body)
        return body[1] if len(body) > 1 and type(body[1]) is int and body[1] > 0 else 0

    def grant(self, nbytes: int, count: int = 1) -> bool:
        """Returns whether there was any slot to give."""
        if self.arena is None or self.slots is None or self._connection.closed:
            return False
        slots = [slot for _ in range(count) if (slot := self.slots.allocate(nbytes))]
        if not slots:
            return False
        self.granted.update({slot.offset: slot for slot in slots})
        # The client takes from the end, so the slot that was used most lately goes last.
        warm = [slot.offset for slot in reversed(slots) if not slot.cold]
        cold = [slot.offset for slot in slots if slot.cold]
        self._connection.send(("slot", 0, slots[0].size, warm, cold))
        return True

    def report(self) -> None:
        owed, self._slots_owed = self._slots_owed, {}
        for size, count in owed.items():
            self.grant(size, count)

    def refer(self, payload: Payload, read_only: bool = False) -> Any:
        """Return the payload's body for a message, or None if it needs a transfer."""
        # A client that hoards arrays gets copies, so that the others keep their shared memory.
        shareable = payload.offset is not None and self.arena is not None
        if shareable and self._kept.has_room(payload.nbytes):
            pin = next(self._pins)
            slot: Any = payload.owner
            self.pinned[pin] = (slot, Charge(self._kept, payload.nbytes, "an array"))
            if read_only:
                slot.shown = True
            elif slot.shown:
                return (payload.offset, payload.nbytes, pin, True)
            return (payload.offset, payload.nbytes, pin)
        if read_only and isinstance(payload.owner, Slot):
            payload.owner.shown = True  # A transfer reads it where it lies.
        return payload.data if payload.nbytes < INLINE_BYTES else None

    def shared_words(self, count: int) -> Payload | None:
        """Return 64-bit zeros that both sides can see."""
        if self.arena is None or self.slots is None or not self._kept.has_room(8 * count):
            return None
        if (slot := self.slots.allocate(8 * count)) is None:
            return None
        view = self.arena.view[slot.offset : slot.offset + 8 * count]
        view[:] = bytes(8 * count)
        return Payload(b"", view, slot, slot.offset)

    def _transferred(self, layout: bytes, array: Bytes) -> Payload:
        slot, charge = owner_of(array), self._charge_beside(layout, len(array))
        if not isinstance(slot, Slot):
            return Payload(layout, array.data, charge)
        slot.layout_charge = charge
        return Payload(layout, array.data, slot, slot.offset)

    def _charge_beside(self, layout: bytes, nbytes: int) -> Charge | None:
        """For what an item takes besides a body that is paid for, unless that dwarfs it."""
        if len(layout) <= _NEGLIGIBLE_LAYOUT_BYTES and nbytes >= INLINE_BYTES:
            return None
        return Charge(self._budget, len(layout) + OVERHEAD_BYTES, "an item's layout")

    def _replace(self, slot: Slot) -> None:
        """Grant another with the next report, so that a busy writer never has to ask."""
        if not self._slots_owed:
            self._connection.report(self, urgent=False)
        self._slots_owed[slot.size] = self._slots_owed.get(slot.size, 0) + 1

    def release_slots(self) -> None:
        """No process can see this connection's slots any more."""
        self.granted.clear()
        self.pinned.clear()
