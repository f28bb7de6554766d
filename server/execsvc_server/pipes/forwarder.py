"""Moves a pipe's results to its sink, and its failed items to its errors, in the source's order."""

import functools
import itertools
import time
from typing import TYPE_CHECKING

from execsvc.errors import Error, ResourceExhaustedError
from execsvc.items.codec import encode
from execsvc.queues.entries import UNTAGGED, Tags, tag
from execsvc.wire.limits import MAX_COUNT
from execsvc_server.memory.budget import Budget
from execsvc_server.memory.packing import pack_body
from execsvc_server.memory.payload import Payload
from execsvc_server.pipes.hand import Hand, Work
from execsvc_server.pipes.route import RemoteQueue, Route, Target
from execsvc_server.queues.moves import Move, afresh
from execsvc_server.runtime.jobs import Event, Steps, as_error

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon
    from execsvc_server.pipes.outlet import Outlet


class Forwarder:
    def __init__(self, daemon: "Daemon", name: str, route: Route, hand: Hand) -> None:
        self._daemon = daemon
        self._name = name
        self._route = route
        self._hand = hand
        self.outlets = {
            target: self._outlet_to(target)
            for target in (route.sink, route.errors)
            if isinstance(target, RemoteQueue)
        }
        self.moving: Move | None = None
        self.sending_to: RemoteQueue | None = None
        self.settled = Event()
        """Its outlets have nothing in doubt from before a restart, so new items keep order."""

    def run(self) -> Steps[None]:
        hand = self._hand
        for outlet in self.outlets.values():
            yield from outlet.settle()
        if self.outlets:
            # Not at once, since what it sets going may stop this very job.
            self._daemon.reactor.soon(self.settled.set)
        while True:
            if not hand.works or hand.works[0].outcome is None:
                yield hand.changed
            elif isinstance(error := hand.works[0].outcome, Error):
                yield from self._set_aside(hand.works[0].payload, error)
            else:
                yield from self._move(self._route.sink, (yield from self._results()))

    def _results(self) -> Steps[list[Payload]]:
        """Of the finished items at the front, up to one that fails."""
        daemon, sink = self._daemon, self._route.sink
        results: list[Payload] = []
        most = self.outlets[sink].batch_items if isinstance(sink, RemoteQueue) else None
        front = itertools.islice(self._hand.works, most)
        for work in list(itertools.takewhile(_has_outputs, front)):
            assert callable(work.outcome)
            try:
                if self._route.through is None:
                    sink.settings.check_item(work.payload.layout, work.payload.nbytes)
                    results.append(afresh(work.payload))
                    continue
                body = encode(work.outcome())
                sink.settings.check_item(body.layout, body.nbytes)
            except Error as error:
                work.outcome = as_error(error)
                break
            try:
                result = yield from pack_body(body, daemon.arena, daemon.budget, daemon.reactor)
            except ResourceExhaustedError as error:
                if results:
                    break
                if isinstance(sink, RemoteQueue) or sink.core.is_drained():
                    # The source may hold all the memory, and only this move can free some.
                    result = yield from pack_body(body, None, Budget(MAX_COUNT), daemon.reactor)
                else:
                    yield from self._hand.wait_for_memory(error)
                    break
            if (tags := work.payload.tags) is not None:
                result.tags = Tags(tags.id, tags.priority)
            results.append(result)
        return results

    def _set_aside(self, payload: Payload, error: Error) -> Steps[None]:
        errors = self._route.errors
        if errors is None:
            id = (payload.tags or UNTAGGED).id
            raise type(error)(
                f"{'an item' if id is None else f'item {id!r}'} failed, and stays at the head of "
                f"queue {self._route.source.settings.name!r}: {error}"
            )
        letter = afresh(payload)
        tag(letter).error = str(error)
        errors.settings.check_item(letter.layout, letter.nbytes)
        yield from self._move(errors, [letter])

    def _move(self, target: Target, successors: list[Payload]) -> Steps[None]:
        if not successors:
            return
        originals = [work.payload for work in itertools.islice(self._hand.works, len(successors))]
        if isinstance(target, RemoteQueue):
            yield from self._send(target, originals, successors)
            return
        move = Move(self._route.source, originals, target, "dequeued")
        move.dedupes = False
        move.on_moved = functools.partial(self._on_moved, target)
        del originals
        self.moving, began = move, time.monotonic()
        try:
            yield from move.run(successors)
        finally:
            self.moving = None
            self._trace(f"forward to queue {target.settings.name!r}", began, move.accepted)
        if move.cancellation is not None:
            raise move.cancellation.copy()

    def _send(
        self, target: RemoteQueue, originals: list[Payload], successors: list[Payload]
    ) -> Steps[None]:
        self.sending_to, began, before = target, time.monotonic(), self._hand.finished
        try:
            yield from self.outlets[target].send(originals, successors)
        finally:
            self.sending_to = None
            self._trace(f"forward to {target}", began, self._hand.finished - before)

    def _outlet_to(self, target: RemoteQueue) -> "Outlet":
        # Only now, since a daemon that is alone has no use for the client's code.
        from execsvc_server.pipes.outlet import Outlet

        on_moved = functools.partial(self._on_moved, target)
        return Outlet(self._daemon.cluster, self._name, self._route, target, on_moved)

    def _on_moved(self, target: Target, count: int) -> None:
        self._trace("items in hand", self._hand.since, count, "")
        self._hand.finish(count, succeeded=target is self._route.sink)

    def _trace(self, name: str, began: float, items: int, part: str = " sink") -> None:
        if (trace := self._daemon.reactor.trace) is not None:
            trace.span(f"pipe {self._name!r}{part}", name, began, {"items": items})


def _has_outputs(work: Work) -> bool:
    return callable(work.outcome)
