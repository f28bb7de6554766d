"""The source's end of a pipe to a queue on another worker. `inlets.py` is the other end.

A batch is in doubt from when it is sent until the other worker says how much of it got in. Between
durable queues that is stored first, so that a restart gives those items to nobody else.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from execsvc.errors import CancelledError, Error, NotFoundError, UnavailableError
from execsvc.queues.entries import UNTAGGED
from execsvc.wire.frames import pack_frame
from execsvc.wire.limits import INLINE_BYTES
from execsvc_client.core import party
from execsvc_client.core.staging import Staging, check_can_fit
from execsvc_server.memory.payload import Payload
from execsvc_server.pipes.route import OUTLET_MARK, RemoteQueue, Route
from execsvc_server.runtime.jobs import Event, Steps, sleep

if TYPE_CHECKING:
    from execsvc_server.cluster.cluster import Cluster
    from execsvc_server.cluster.link import PeerLink

logger = logging.getLogger("execsvc")

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_BATCH_ITEMS = 512
_BATCH_BYTES = 16 * 2**20
# The most that an item's id and numbers take in a frame.
_DESCRIPTION_BYTES = 1100


class Outlet:
    def __init__(
        self,
        cluster: "Cluster",
        pipe: str,
        route: Route,
        target: RemoteQueue,
        on_moved: Callable[[int], None],
    ) -> None:
        self.target = target
        self.trouble: str | None = None
        """Why the other worker is not taking items."""
        self.tried = Event()
        """It has opened the lane, or failed to for the first time."""
        self._cluster = cluster
        self._source = source = route.source
        self._is_sink = target is route.sink
        self._label = f"{cluster.name}/{pipe}"
        self._mark = f"{OUTLET_MARK}{pipe}/{'sink' if self._is_sink else 'errors'}"
        self._is_stored = route.is_durable
        self._on_moved = on_moved
        stored = source.marks.get(self._mark, {})
        # The time, so that the other worker can tell which of two lanes replaces the other.
        self._lane: int = stored.get("lane", time.time_ns())
        self._batch: int = stored.get("batch", 0)
        self._in_doubt = [source.held.pop(each, None) for each in stored.get("holds", ())]
        self._is_inherited = True
        """Those in doubt are from before a restart, and so not among the pipe's items."""
        self._most_items = 1
        self._pause = _FIRST_PAUSE_SECONDS

    @property
    def batch_items(self) -> int:
        """No more than the queue holds, so that a small one holds the pipe back at once."""
        return min(self._most_items, self.target.settings.capacity)

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._in_doubt)

    def send(self, originals: Sequence[Payload], successors: Sequence[Payload]) -> Steps[None]:
        """Move some of them from the front, or else wait until it is worth trying again."""
        link = yield from self._link()
        count = _fitting(successors[: self.batch_items], link.outbox.frame_limit)
        self._batch += 1
        self._in_doubt, self._is_inherited = list(originals[:count]), False
        self._store([each.sequence for each in originals[:count]])
        if self._is_stored:
            yield from self._source.committed()
        try:
            yield from self._put(link, successors[:count])
        except CancelledError:
            raise
        except Error as error:
            self._most_items, refusal = 1, error.with_traceback(None)
        else:
            self._most_items = min(_BATCH_ITEMS, 4 * self._most_items)
            self._pause = _FIRST_PAUSE_SECONDS
            self._conclude(count)
            return
        if isinstance(refusal, UnavailableError):
            yield from self._back_off(refusal)
        yield from self.settle()
        if not isinstance(refusal, UnavailableError):
            raise type(refusal)(f"on worker {self.target.worker!r}, {refusal}")

    def settle(self) -> Steps[None]:
        """Open the lane, and learn what became of the batch in doubt, however long that takes."""
        fields = (self.target.id, self._lane, self._label, self._is_sink, self._batch)
        try:
            taken = yield from self._insisting(lambda link: link.ask("pipe.settle", *fields))
        except NotFoundError as error:
            self._conclude(0)
            raise NotFoundError(f"{self.target}: {error}") from None
        finally:
            self.tried.set()
        self._conclude(taken)

    def give_up(self) -> None:
        """The pipe has ended. What is stored stays, in case the daemon's next start resumes it."""
        if self._in_doubt and not self._cluster.stopping:
            logger.warning(
                "%d items go back to queue %r, though %s may have them too",
                *(len(self._in_doubt), self._source.settings.name, self.target),
            )
        self._give_back_inherited(self._in_doubt)
        self._in_doubt = []

    def forget(self) -> None:
        self._source.mark(self._mark, None)
        self._is_stored = False

    def leave(self, closes: bool, error: str | None = None) -> Steps[None]:
        # First, since after a crash only the receipt could tell what has been moved.
        yield from self._source.committed_unless_full()
        fields = (self.target.id, self._lane, closes and self._is_sink, error)
        with contextlib.suppress(NotFoundError):
            yield from self._insisting(lambda link: link.ask("pipe.leave", *fields))

    def _put(self, link: "PeerLink", items: Sequence[Payload]) -> Steps[None]:
        stagings: list[Staging] = []
        described: list[tuple[Any, ...]] = []
        for item in items:
            body: Any = item.data
            if item.nbytes >= INLINE_BYTES:
                check_can_fit(link, item.nbytes)
                stagings.append(Staging(link))
                body = stagings[-1].prepare_transfer([memoryview(body)]).id
            tags = item.tags or UNTAGGED
            described.append((item.layout, body, tags.id, tags.priority, tags.error))
        fields = (self.target.id, self._lane, self._batch, described)
        if len(described) == 1:  # Only that can be too large. Better now than after its transfer.
            pack_frame(("pipe.put", 0, None, None, *fields), link.outbox.frame_limit - 16)
        if stagings:
            yield from link.drive(_upload_together(link, stagings))
        yield from link.ask("pipe.put", *fields)

    def _conclude(self, taken: int) -> None:
        in_doubt, self._in_doubt = self._in_doubt, []
        moved = [each for each in in_doubt[:taken] if each is not None]
        if not self._is_inherited:
            self._on_moved(len(moved))
        # In this order, so that no commit has the new mark without the removals.
        actions = self._source.core.finish(moved) if moved else []
        self._store([])
        self._source.perform(actions)
        self._give_back_inherited(in_doubt[taken:])

    def _give_back_inherited(self, items: Sequence[Payload | None]) -> None:
        if self._is_inherited and items:
            source = self._source
            source.perform(source.core.release([each for each in items if each is not None]))

    def _store(self, holds: list[int]) -> None:
        if self._is_stored:
            mark = {"lane": self._lane, "batch": self._batch, "holds": holds}
            self._source.mark(self._mark, mark)

    def _insisting(self, exchange: "Callable[[PeerLink], Steps[T]]") -> Steps[T]:
        while True:
            link = yield from self._link()
            try:
                return (yield from exchange(link))
            except UnavailableError as error:
                reason = error.with_traceback(None)
            yield from self._back_off(reason)

    def _link(self) -> "Steps[PeerLink]":
        """Even a worker that is in no view is waited for, since a restart looks the same."""
        while True:
            self.trouble = self.trouble or f"connecting to worker {self.target.worker!r}"
            try:
                link = yield from self._cluster.link_to(self.target.worker)
            except CancelledError:
                raise
            except Error as error:
                reason = error.with_traceback(None)
            else:
                self.trouble = None
                return link
            yield from self._back_off(reason)

    def _back_off(self, reason: Error) -> Steps[None]:
        self.trouble = str(reason)
        self.tried.set()
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        yield from sleep(self._cluster.reactor, pause)


def _fitting(items: Sequence[Payload], frame_limit: int) -> int:
    """How many make one batch: one at least."""
    in_frame = in_all = _DESCRIPTION_BYTES
    for count, item in enumerate(items):
        in_all += item.nbytes
        in_frame += len(item.layout) + 32 + (item.nbytes if item.nbytes < INLINE_BYTES else 0)
        if item.tags is not None:
            in_frame += _DESCRIPTION_BYTES + 4 * len(item.tags.error or "")
        if count and (in_frame > frame_limit or in_all > _BATCH_BYTES):
            return count
    return len(items)


def _upload_together(link: "PeerLink", stagings: Sequence[Staging]) -> "party.Steps[None]":
    """`Staging.upload` for each in turn would take a turn of the loop for every item."""
    link.check()
    for staging in stagings:
        staging.advance()
    link.flush()
    try:
        yield party.Wait(link, link.changes, lambda: all(map(Staging.advance, stagings)))
    except BaseException:
        for staging in stagings:
            staging.discard()
        raise
    link.check()
