"""One connection's state, with no socket: ids, parties, and the way from a message to its party.

Ctrl-C strikes at calls and loop turns, never between plain assignments. Wherever two things must
change together, they do so in statements with no call between them.
"""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from execsvc.errors import Error, ResourceExhaustedError, UnavailableError, error_from_wire
from execsvc.items.grammar import check_nesting
from execsvc.items.layout import parse_layout
from execsvc.wire.frames import Message, pack_frame
from execsvc.wire.inbox import Bytes, Inbox
from execsvc.wire.outbox import Outbox
from execsvc.wire.runs import Run
from execsvc_client.core.bursts import Bursts
from execsvc_client.core.party import Party, Tracker
from execsvc_client.core.shared_memory import SharedMemory

if TYPE_CHECKING:
    from execsvc_client.core.streams.lane import Lane
    from execsvc_client.devices.host import Host

FREES_WORTH_A_MESSAGE = 32

# So that they fit the smallest max_frame_bytes.
_IDS_PER_MESSAGE = 4096
# The daemon looks at its clock only between messages, and freeing a handle takes it a while.
_FREES_PER_MESSAGE = 256
_HANDSHAKE_SECONDS = 0.25
_HANDSHAKE_LOOK_SECONDS = 0.0005


class Link(ABC):
    def __init__(self, send_flags: int) -> None:
        self.lock = threading.RLock()
        self.key = int.from_bytes(os.urandom(8)) >> 1
        self.facts: dict[str, Any] | None = None
        """What the daemon said in the handshake, once that is over."""
        self.failure: Error | None = None
        self.closed_on_purpose = False
        self.inherited = False
        """True in a forked child, which must leave all of this to its parent."""
        self.uses_devices = False
        """Until it does, no node needs placing."""
        self.custom_devices: dict[str, Host] | None = None
        """Those of plugins, by name. None until any custom device is used."""
        self.forks = 0
        self.active = False
        """Set by callers and cleared by the housekeeper, which stays out of a busy caller's way."""
        self.heard = 0.0
        self.departed = 0
        """How many bytes of frames would reach the daemon even if this process died now."""
        self.stuck = True
        """Whether the latest flush left any frame short of that."""
        self.inbox = Inbox(_allocate)
        self.outbox = Outbox(send_flags)
        self.shared: SharedMemory | None = None
        self.bursts = Bursts(self)
        self.parties: dict[int, Party] = {}
        self.changes = Party()
        """Woken when the link opens or ends, sends bytes, or gets a slot."""
        self.ticking: dict[Party, None] = {}
        self.holding: dict[Any, None] = {}
        """Streams with nodes that wait in the client."""
        self.gathering: Lane | None = None
        """The stream whose latest small ops are yet to be framed. They go ahead of any call."""
        self.failed_streams: deque[Any] = deque()
        """Streams that nobody holds, kept for `Client.sync` to report."""
        self.to_free: list[int] = []
        self.postponed: deque[Message] = deque()
        self.dropped: list[Tracker] = []
        self._trackers: dict[int, Tracker] = {}
        self._began = time.monotonic()
        self._next_id = 1
        self._spent_transfers: list[int] = []

    @abstractmethod
    def flush(self) -> None:
        """On a caller's behalf, write what the socket takes now. Hold the lock."""

    @abstractmethod
    def catch_up(self) -> None:
        """Handle what has arrived, without waiting."""

    @abstractmethod
    def fail(self, error: Error) -> None: ...

    def new_ids(self, count: int = 1) -> int:
        first = self._next_id
        self._next_id = first + count
        return first

    def check(self, outcome_unknown: bool = False) -> None:
        if self.failure is not None:
            raise self.ending(outcome_unknown)

    def ending(self, outcome_unknown: bool) -> Error:
        """Return a copy of the error that ended the link."""
        assert self.failure is not None
        error = self.failure.copy()
        if isinstance(error, UnavailableError):
            error.outcome_unknown = outcome_unknown
        return error

    def settle(self, maker_of: str) -> None:
        """Before another link names something of this one's, which takes the handshake.

        Pickling and submitting cannot yield, so this blocks, briefly and only once.
        """
        if self.was_forked_early:
            raise UnavailableError(
                f"the client that made the {maker_of} was still connecting at the fork; "
                "ping it first"
            )
        while self.facts is None and self.failure is None:
            if time.monotonic() > self._began + _HANDSHAKE_SECONDS:
                raise UnavailableError(
                    f"the client that made the {maker_of} is still connecting; ping it first"
                )
            time.sleep(_HANDSHAKE_LOOK_SECONDS)

    @property
    def was_forked_early(self) -> bool:
        """This process will never learn whether its parent's handshake ended."""
        return self.inherited and self.facts is None

    @property
    def is_to_a_worker(self) -> bool:
        return self.facts is not None and self.facts.get("worker") is not None

    def whereabouts(self) -> tuple[str, int, int]:
        """What another worker needs to find this connection."""
        if self.facts is None:
            self.settle("stream")
            self.check()
        assert self.facts is not None
        return self.facts["worker"], self.facts["incarnation"], self.key

    def check_nesting(self, layout: bytes) -> None:
        """The daemon checks too. This is for where its refusal would cost a session or a copy."""
        if self.facts is not None and type(limit := self.facts.get("max_nesting")) is int:
            check_nesting(parse_layout(layout).depth, limit)

    def garbled(self, what: str) -> UnavailableError:
        """End the link, since nothing more on it can be trusted, and return the error to raise."""
        error = UnavailableError(f"the daemon sent a malformed {what}", outcome_unknown=True)
        self.fail(error.copy())
        return error

    def send(self, message: Message, small: bool = False) -> None:
        """A `small` message takes no memory, so frees need not go ahead of it one by one."""
        with self.lock:
            if self.failure is not None:
                self.check()
            if not small or len(self.dropped) >= FREES_WORTH_A_MESSAGE:
                self.collect()
            elif self.gathering is not None:
                self.gathering.frame_gathered()
            self.outbox.frames += pack_frame(message, self.outbox.frame_limit)
            self.flush()

    def tell(self, message: Message) -> None:
        """Send, unless the link has ended, which has the same effect on the daemon."""
        with self.lock:
            if self.failure is None:
                self.send(message)

    def send_gathered(self) -> None:
        with self.lock:
            if self.gathering is not None:
                self.gathering.frame_gathered()
                self.flush()

    def track(self, holder: object, id: int) -> None:
        """When `holder` goes, tell the party with this id, or else free the id."""
        tracker = Tracker(holder, self.dropped.append)
        tracker.id = id
        self._trackers[id] = tracker

    def untrack(self, id: int) -> None:
        self._trackers.pop(id, None)

    def collect(self) -> None:
        """Queue the messages for everything that has been dropped. Hold the lock."""
        if self.gathering is not None:
            self.gathering.frame_gathered()
        # Entries are removed last: after Ctrl-C, freeing twice is harmless and never is a leak.
        while self.dropped:
            trackers = self.dropped[:_FREES_PER_MESSAGE]
            parties, to_free, forget = self.parties, self.to_free, self._trackers.pop
            for tracker in trackers:
                if (id := tracker.id) in parties:
                    parties[id].on_dropped()
                else:
                    to_free.append(id)
                forget(id, None)
            del self.dropped[: len(trackers)]
        while self.to_free:
            ids = self.to_free[:_FREES_PER_MESSAGE]
            self.outbox.add(("free", 0, ids))
            del self.to_free[: len(ids)]
        while self.shared is not None and self.shared.unreachable:
            self.shared.unpin_unreachable(self.outbox, _IDS_PER_MESSAGE)

    def retire(self, id: int) -> None:
        """Forget a party, here and with the next message in the daemon."""
        if id in self.parties:
            self.to_free += (id,)
            del self.parties[id]

    def dispatch(self) -> None:
        messages = self.inbox.messages
        while messages and self.failure is None:
            self._handle(messages[0])
            if messages:
                del messages[0]
        while self._spent_transfers:
            self.inbox.forget(self._spent_transfers.pop())

    def release_held_nodes(self) -> None:
        # A node can wait for one on another stream, so go round until nothing moves.
        while sum(stream.release_held() for stream in list(self.holding)):
            pass

    def end_parties(self) -> None:
        for party in list(self.parties.values()):
            party.on_link_ended()
        self.inbox.clear()
        self.bursts.forget()
        self.ticking.clear()
        self.holding.clear()
        self.gathering = None

    def _handle(self, message: Message) -> None:
        name = message[0]
        party = self.parties.get(message[1], _NOBODY)
        if name == "items":
            # Even for nobody, so that their pins and transfers are let go.
            items = message[3]
            for item in items:
                if type(item[1]) is not bytes:
                    try:
                        items = [(item[0], self.body_of(item[1]), *item[2:]) for item in items]
                    except ResourceExhaustedError as refusal:
                        # Only a daemon's link refuses bodies, and it asks for one at a time.
                        party.on_error(refusal.copy())
                        return
                    break
            party.on_items(message[2], items, message[4])
        elif name == "items.run":
            party.on_run(message[2], message[3], Run(message[5], message[4]), message[6])
        elif name == "progress" or name == "confirm":
            party.on_counts(message[2:])
        elif name == "ok":
            party.on_ok(message[2])
        elif name == "slot" and self.shared is not None:
            self.shared.accept_slots(*message[2:5])
            party = self.changes
        elif name == "error":
            party.on_error(error_from_wire(message[2]))
        elif name == "revoke":
            party.on_revoked()
        elif name == "stop":
            party.on_stopped(message[2])
        elif name == "fatal":
            self.fail(UnavailableError(f"the connection ended: {message[2]['message']}"))
        if party.waiters:
            party.wake()

    def body_of(self, body: Any) -> Any:
        if type(body) is bytes:
            return body
        if type(body) is int:
            self._spent_transfers.append(body)
            return self.inbox.transferred(body)
        assert self.shared is not None
        view = self.shared.pinned(*body[:3])
        # Somebody who had it read-only may still be looking, and our caller may write.
        return view.copy() if len(body) > 3 and body[3] else view


_NOBODY = Party()


def _allocate(nbytes: int) -> Bytes:
    return np.empty(nbytes, np.uint8)
