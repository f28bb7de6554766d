"""A stream as its client sees it: running counts, the window, and nodes that wait for room."""

import operator
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from execsvc.devices import CPU
from execsvc.errors import Error, ResourceExhaustedError, UnavailableError, error_from_wire, inherit
from execsvc.wire.frames import ProtocolError, pack_frame
from execsvc_client.core.calls import Call, PatientCall, UnheardCall, wait_for_daemon, wait_locally
from execsvc_client.core.limits import UNLIMITED, Limits
from execsvc_client.core.link import FREES_WORTH_A_MESSAGE, Link
from execsvc_client.core.party import Party, Steps
from execsvc_client.core.staging import Staging

MAX_HELD_NODES = 2**17
MAX_HELD_BYTES = 2**30

_FAILED_STREAMS_KEPT = 100
_ALREADY_EXPIRED = -1


class Remote:
    """One value in the daemon. When this object goes, the daemon frees it."""

    __slots__ = (
        "__weakref__",
        "device",
        "fetch",
        "id",
        "imports",
        "index",
        "known",
        "lane",
        "small",
    )

    imports: dict[Link, Any]
    """Its copies on other workers. Unset until there is one, so that no other node pays."""

    def __init__(
        self, lane: "Lane", id: int, known: Any, device: str, index: int = 0, small: bool = False
    ) -> None:
        self.device = device
        self.lane = lane
        self.id = id
        self.known = known
        """An ArrayType, a Spec, a Python type, a nest of those, or None."""
        self.small = small
        self.fetch: Call | None = None
        """A fetch that went out together with the node."""
        self.index = index
        """The place of its node in the stream."""

    def alias(self) -> "Remote":
        return Alias(self)


class Alias(Remote):
    """The same value in the daemon, which a tape takes for another."""

    __slots__ = ("_owner",)

    def __init__(self, remote: Remote) -> None:
        known, device = remote.known, remote.device
        super().__init__(remote.lane, remote.id, known, device, remote.index, remote.small)
        self._owner: Remote = remote._owner if isinstance(remote, Alias) else remote


class Node:
    __slots__ = ("device", "fields", "inputs", "limits", "name", "small")

    def __init__(
        self,
        name: str,
        fields: tuple[Any, ...],
        inputs: Sequence[Remote],
        limits: Limits,
        small: bool = False,
    ) -> None:
        self.device = CPU
        """Where its outputs will be."""
        self.name = name
        self.fields = fields
        self.inputs = inputs
        self.limits = limits
        self.small = small
        """True if its outputs are known to be small, so that frees need not go ahead of it."""


class _Held(NamedTuple):
    number: int
    node: Node
    tail: tuple[Any, ...]
    nbytes: int
    staging: Staging | None
    outputs: Sequence[Remote]


class _LastSync(UnheardCall):
    __slots__ = ()

    def on_ok(self, value: Any) -> None:
        self.error = None if value is None else error_from_wire(value)
        super().on_ok(value)


class Lane(Party):
    def __init__(self, link: Link, in_flight: int, in_flight_bytes: int) -> None:
        super().__init__()
        self.link = link
        self.id = link.new_ids()
        self.in_flight = in_flight
        self.in_flight_bytes = in_flight_bytes
        self.submitted = self.sent = self.accepted = self.finished = 0
        self.fetched = 0
        """A fetched value shows that its node and those ahead have finished, before `progress`."""
        self.awaited = -1
        """One past the latest node whose result was asked for."""
        self.failed: int | None = None
        self.private = False
        """True if its failure reaches the user some other way, so `Client.sync` leaves it out."""
        self.group: object = None
        """Streams of one group report a failure that they share only once."""
        self.in_step = False
        """True if the daemon fails it together with others of its group."""
        self.gathered: list[Any] = []
        """For each small op that counts as sent but is in no frame: its output, weakly, and it."""
        self.gather_until = 0
        self.held: deque[_Held] = deque()
        self.doomed: tuple[int, Error] | None = None
        """The first held node whose deadline or token has ended it, before the daemon knows."""
        self._held_bytes = self._sent_bytes = self._finished_bytes = 0
        self._held_with_limits: deque[_Held] = deque()
        self._dropped = False
        self._saves_upto = 0

    def has_room(self, nbytes: int = 0) -> bool:
        unfinished = self.sent - self.finished
        return not unfinished or (
            unfinished < self.in_flight
            and (
                not nbytes
                or self._sent_bytes - self._finished_bytes + nbytes <= self.in_flight_bytes
            )
        )

    def is_finished(self, index: int) -> bool:
        return index < max(self.finished, self.fetched) or (
            self.failed is not None and self.failed <= index < self.accepted
        )

    def submit(
        self,
        node: Node,
        known: Sequence[Any],
        layout: bytes | None = None,
        nbytes: int = 0,
        staging: Staging | None = None,
    ) -> list[Remote]:
        """Send the node, or hold it if it cannot go yet. Returns one output for each of `known`."""
        link, limits = self.link, node.limits
        first = link.new_ids(len(known))
        if len(known) == 1:
            outputs = [Remote(self, first, known[0], node.device)]
        else:
            outputs = [Remote(self, id, each, node.device) for id, each in enumerate(known, first)]
        tail = (first, layout, None if staging is None else staging.body, *node.fields)
        timeout = None
        if limits is not UNLIMITED:
            if limits.token is not None:
                limits.token.lend(link)
            timeout = limits.remaining()
        message = (node.name, self.id, timeout, limits.token_name, *tail)
        frame = pack_frame(message, link.outbox.frame_limit)
        with link.lock:
            if link.failure is not None:
                link.check()
            if not node.small or len(link.dropped) >= FREES_WORTH_A_MESSAGE:
                link.collect()
            elif link.gathering is not None:
                link.gathering.frame_gathered()
            for output in outputs:
                output.index, output.small = self.submitted, node.small
                link.track(output, output.id)
            plain = (
                staging is None and not link.holding and self.sent - self.finished < self.in_flight
            )
            if plain or (not self.held and self._can_send(node, nbytes, staging)):
                link.outbox.frames += frame
                self.submitted += 1
                self.sent += 1
                self._sent_bytes += nbytes
                if staging is not None:
                    staging.used = True
                if self.awaited == self.submitted - 1 and node.small and len(outputs) == 1:
                    self._fetch_ahead(outputs[0])
                elif staging is None:
                    link.bursts.flush()
                    return outputs
            else:
                self._hold(_Held(self.submitted, node, tail, nbytes, staging, outputs))
            link.flush()
        return outputs

    def frame_gathered(self, fetch: Call | None = None) -> None:
        """Hold the lock. Most outputs have been dropped by now, and so cost neither side more."""
        link, kept = self.link, []
        for output in filter(None, map(operator.call, self.gathered[::2])):
            link.track(output, output.id)
            kept.append(output.id)
        frame = pack_frame(("node.ops", self.id, self.gathered[1::2], kept, fetch and fetch.id))
        link.outbox.frames += frame
        self.gathered, link.gathering = [], None
        if fetch is not None:
            link.parties[fetch.id] = fetch

    def release_held(self) -> int:
        """Send the held nodes that can go now. Hold the lock. Returns how many."""
        before = self.sent
        while self.held:
            _, node, tail, nbytes, staging, _ = self.held[0]
            if not self._can_send(node, nbytes, staging):
                break
            limits = node.limits
            timeout = _ALREADY_EXPIRED if limits.expired() else limits.remaining()
            frame = pack_frame((node.name, self.id, timeout, limits.token_name, *tail))
            self.link.outbox.frames += frame
            self.sent += 1
            self._sent_bytes += nbytes
            self._held_bytes -= nbytes
            del self.held[0]
        if not self.held:
            self.link.holding.pop(self, None)
            self._held_with_limits.clear()
        if self.doomed is not None and self.doomed[0] < self.sent and not self.held:
            self.doomed = None
        if self.sent > before:
            self.wake()
        return self.sent - before

    def wait_for_room(self, nbytes: int, limits: Limits) -> Steps[None]:
        yield from wait_locally(
            self.link,
            self,
            lambda: not self.held and self.has_room(nbytes),
            limits,
            f"waiting for room on a stream with in_flight={self.in_flight}",
        )

    def wait_until_accepted(self, node_limits: Limits) -> Steps[None]:
        upto = self.submitted
        self.link.send(("ping", 0, None, None))  # Its answer brings the progress along at once.
        yield from wait_for_daemon(self.link, self, lambda: self.accepted >= upto, node_limits)

    def wait_until_sent(self, index: int, limits: Limits) -> Steps[None]:
        def doom() -> Error | None:
            if self.doomed is None or not self.sent <= self.doomed[0] <= index:
                return None
            return self.doomed[1] if self.doomed[0] == index else inherit(self.doomed[1])

        yield from wait_locally(
            self.link, self, lambda: index < self.sent or bool(doom()), limits, "waiting for a node"
        )
        if (error := doom()) is not None:
            raise error.copy()

    def sync(self, upto: int, limits: Limits, verdict_limits: Limits) -> Steps[Error | None]:
        """Wait for the first `upto` nodes. Returns the first error, which `resume` then clears."""
        link, call = self.link, Call(self.link)
        with link.lock:
            link.check()
            link.collect()
            if self.id not in link.parties:
                return None  # Nobody held it, and it has finished without an error.
            link.outbox.add(call.message("stream.sync", limits, self.id, upto))
            link.flush()
        failure = yield from call.answer(verdict_limits)
        try:
            return None if failure is None else error_from_wire(failure)
        except (LookupError, TypeError, RecursionError):
            raise link.garbled("answer to stream.sync") from None

    def resume(self, reported: int) -> None:
        with self.link.lock:
            self.link.tell(("stream.resume", self.id, reported, self.submitted))

    def cancel(self) -> int:
        """Returns how many nodes that covers."""
        with self.link.lock:
            self.link.tell(("stream.cancel", self.id, self.submitted))
            return self.submitted

    def note_save(self) -> None:
        """Its latest node writes a file, so the client's `close` waits for that one."""
        self.holds_up_close, self._saves_upto = True, self.submitted

    def owes_a_save(self) -> bool:
        """Whether one is unfinished, or has failed with no `sync` to report it."""
        done = max(self.finished, self.fetched) if self.failed is None else self.failed
        return done < self._saves_upto

    def on_closing(self) -> None:
        if self.owes_a_save():
            call = _LastSync(self.link)
            self.link.outbox.add(call.message("stream.sync", UNLIMITED, self.id, self._saves_upto))

    def on_counts(self, counts: tuple[Any, ...]) -> None:
        accepted, finished, nbytes, failed = counts[:4]
        # Only ints can be or-ed together, so this one expression checks all four.
        if accepted | finished | nbytes | (0 if failed is None else failed) < 0:
            raise ProtocolError("a stream's progress must be counts")
        self.accepted, self.finished, self.failed = accepted, finished, failed
        self._finished_bytes = nbytes
        if self._dropped:
            self.on_dropped()

    def on_error(self, error: Error) -> None:
        """A node's failure comes through its handle. This is a message that was never counted."""
        self.link.fail(UnavailableError(f"the daemon refused a stream's message: {error}"))

    def awaits_daemon(self) -> bool:
        return self.finished < self.submitted

    def on_dropped(self) -> None:
        """Nobody holds the stream, but its nodes run on, and `Client.sync` reports its error."""
        self._dropped = True
        kept = self.link.failed_streams
        if self.finished < self.submitted:
            return
        if self.failed is None or self.private:
            self.link.retire(self.id)
        elif self not in kept:
            kept.append(self)
            if len(kept) > _FAILED_STREAMS_KEPT:
                self.link.retire(kept.popleft().id)

    def on_link_ended(self) -> None:
        self.held.clear()
        self._held_with_limits.clear()

    def tick(self, now: float) -> None:
        watched = self._held_with_limits
        while watched and watched[0].number < self.sent:
            watched.popleft()
        if not watched:
            self.link.ticking.pop(self, None)
        for held in watched:
            limits = held.node.limits
            if error := limits.cancellation or (limits.expired() and limits.timed_out("the node")):
                self.doomed = (held.number, error)
                self.wake()
                return

    def _fetch_ahead(self, output: Remote) -> None:
        """The caller fetched its previous node at once, so it will likely want this one too.

        Asking now, in the same write, saves both sides a system call and the daemon a wake-up.
        """
        call = PatientCall(self.link)
        self.link.parties[call.id] = call
        self.link.outbox.frames += pack_frame(("fetch", call.id, None, None, output.id))
        output.fetch = call

    def _can_send(self, node: Node, nbytes: int, staging: Staging | None) -> bool:
        if not self.has_room(nbytes):
            return False
        if self.link.holding and any(each.index >= each.lane.sent for each in node.inputs):
            return False
        return staging is None or staging.advance()

    def _hold(self, held: _Held) -> None:
        if len(self.held) >= MAX_HELD_NODES or (
            self._held_bytes and self._held_bytes + held.nbytes > MAX_HELD_BYTES
        ):
            raise ResourceExhaustedError(
                f"the stream's in_flight is full, and the client holds at most {MAX_HELD_NODES} "
                f"nodes or {MAX_HELD_BYTES} bytes beyond it; `await stream.drain()` as you submit"
            )
        self.link.holding[self] = None
        self.held += (held,)
        self.submitted += 1
        self._held_bytes += held.nbytes
        if held.staging is not None:
            held.staging.used = True
        if (limits := held.node.limits) is not UNLIMITED:
            self._held_with_limits.append(held)
            self.link.ticking[self] = None
            if limits.token is not None:
                limits.token.watch_on(self.link)
