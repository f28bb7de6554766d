"""A writer session: puts that do not wait for an answer, within a window."""

import contextlib
from typing import Any

from numpy import ndarray

from execsvc.checks import check_count
from execsvc.errors import Error, FailedPreconditionError, UnavailableError
from execsvc.items.codec import Body, encode
from execsvc.queues.entries import ItemId, Rank
from execsvc.wire.frames import ProtocolError, pack_frame
from execsvc.wire.limits import INLINE_BYTES, MAX_WINDOW_ITEMS
from execsvc_client.core.calls import request, wait_for_daemon, wait_locally, wait_until_written
from execsvc_client.core.limits import UNLIMITED, Limits, limits_of
from execsvc_client.core.link import Link
from execsvc_client.core.party import Party, Steps
from execsvc_client.core.queues.pace import (
    AUTO_WINDOW_BYTES,
    WIDENED_BYTES,
    WINDOWS_IN_MEMORY,
    Width,
    WriterPace,
)
from execsvc_client.core.queues.queue import QueueCore
from execsvc_client.core.staging import Staging

_MOST_DURABLE_WINDOW_ITEMS = 4096

PutTags = tuple[ItemId | None, Rank | None] | None


class _Window(Party):
    def __init__(self, link: Link, width: Width, nbytes: int) -> None:
        super().__init__()
        self.link = link
        self.id = link.new_ids()
        self.items = self.usual_items = width.usual
        self.nbytes = nbytes
        self.widened_bytes = min(nbytes, WIDENED_BYTES)
        """The limit in place of `nbytes`, past the usual number of items."""
        self.opened = False
        self.error: Error | None = None
        self.sent = self.sent_bytes = 0
        self.confirmed = self.confirmed_bytes = 0
        self._pace = WriterPace(width) if width.widest > width.usual else None

    def has_room(self) -> bool:
        unconfirmed = self.sent - self.confirmed
        nbytes = self.nbytes if unconfirmed < self.usual_items else self.widened_bytes
        # Two always fit, so that one large item can be written while one travels.
        return unconfirmed < self.items and (
            self.sent_bytes - self.confirmed_bytes < nbytes or unconfirmed < 2
        )

    def on_ok(self, value: Any) -> None:
        self.opened = True

    def on_counts(self, counts: tuple[Any, ...]) -> None:
        count, nbytes = counts[:2]
        if type(count) is not int or type(nbytes) is not int:
            raise ProtocolError("a writer's confirmation must be counts")
        if self._pace is not None:
            self.items = self._pace.window(count, self.sent - self.confirmed)
        self.confirmed, self.confirmed_bytes = count, nbytes

    def on_error(self, error: Error) -> None:
        self.error = self.error or error

    def on_dropped(self) -> None:
        self.link.retire(self.id)


class WriterCore:
    def __init__(self, queue: QueueCore, window: int | str) -> None:
        settings = queue.settings
        self.link = link = queue.source.link()
        if window == "auto":
            memory = queue.memory_on(link)
            width = Width.of(settings, memory)
            if settings.durable:
                # The more that each commit takes, the less its fsync costs an item.
                items = max(width.usual, min(settings.capacity, _MOST_DURABLE_WINDOW_ITEMS))
                width = Width(items, items)
            # A window waits in the daemon's memory, for room or for the commit.
            nbytes = max(1, min(settings.max_bytes, AUTO_WINDOW_BYTES, memory // WINDOWS_IN_MEMORY))
        else:
            items = check_count('window, if not "auto",', window, most=MAX_WINDOW_ITEMS)
            width, nbytes = Width(items, items), settings.max_bytes
        self.queue = queue
        self.window = _Window(link, width, nbytes)
        self._checked_layout = b""
        # A stream of like small arrays needs no encoding or checking after the first.
        self._latest_array: tuple[object, object, bytes, int, bytes] = (None, None, b"", 0, b"")
        self._latest_head = (b"", 0, b"")
        self._inline_bytes = min(INLINE_BYTES, settings.max_bytes + 1)
        self._raised: Error | None = None
        link.parties[self.window.id] = self.window
        link.track(self, self.window.id)
        link.send(("writer.open", self.window.id, queue.id, width.widest, nbytes))

    def wait_until_open(self) -> Steps[None]:
        window = self.window
        yield from wait_for_daemon(
            self.link, window, lambda: window.opened or window.error is not None, UNLIMITED
        )
        self._check()

    def put(
        self, item: object, id: Any, priority: Any, timeout: Any, cancel: Any
    ) -> Steps[None] | None:
        """Put at once if that needs no waiting. Otherwise return the steps that are left."""
        dtype, shape, layout, nbytes, head = self._latest_array
        if (
            type(item) is ndarray
            and item.dtype is dtype
            and item.shape == shape
            and id is priority is timeout is cancel is None
        ):
            data, link, window = item.tobytes(), self.link, self.window
            if link.bursts.open:
                with link.lock:
                    ahead = window.sent - window.confirmed
                    room = window.nbytes if ahead < window.usual_items else window.widened_bytes
                    if (
                        ahead < window.items
                        and window.sent_bytes - window.confirmed_bytes < room
                        and window.error is None
                        and link.bursts.append(head + data)
                    ):
                        window.sent += 1
                        window.sent_bytes += nbytes
                        return None
            if self.commit(layout, data, nbytes):
                return self.until_written(UNLIMITED) if link.stuck else None
        try:
            body = encode(item)
            tags = None if id is None and priority is None else self.checked_tags(id, priority)
            if body.layout is not self._checked_layout or body.nbytes >= self._inline_bytes:
                self.queue.settings.check_item(body.layout, body.nbytes)
                if body.layout is not self._checked_layout:
                    self.link.check_nesting(body.layout)
                self._checked_layout = body.layout
        except Error as error:
            self.counted(error)
            raise
        limits = limits_of(timeout, cancel)
        if cancel is not None and limits.cancellation is not None:
            sent = False
        elif body.nbytes < INLINE_BYTES:
            sent = self.commit(body.layout, body.tobytes(), body.nbytes, None, tags)
            if sent and type(item) is ndarray and item.dtype.isbuiltin == 1:
                head = self._head_of(body.layout, body.nbytes)
                self._latest_array = (item.dtype, item.shape, body.layout, body.nbytes, head)
        else:
            sent = self.can_put() and self._put_in_slot_at_hand(body, tags)
        if not sent:
            return self.counting(self._put_slowly(body, tags, limits))
        return self.until_written(limits) if self.link.stuck else None

    def checked_tags(self, id: Any, priority: Any) -> PutTags:
        if id is None and priority is None:
            return None
        return (self.queue.settings.check_id(id), self.queue.settings.check_priority(priority))

    def can_put(self) -> bool:
        return not (self.window.error or self.link.failure) and self.window.has_room()

    def until_written(self, limits: Limits) -> Steps[None]:
        return self.counting(wait_until_written(self.link, limits))

    def commit(
        self,
        layout: bytes,
        body: Any,
        nbytes: int,
        staging: Staging | None = None,
        tags: PutTags = None,
    ) -> bool:
        """Send a put if the window has room. Returns whether."""
        link, window = self.link, self.window
        with link.lock:
            if window.error or link.failure or not window.has_room():
                return False
            if tags is not None:
                message = ("put.tagged", window.id, layout, body, *tags)
                frame = pack_frame(message, link.outbox.frame_limit)
            elif staging is None:
                frame = self._head_of(layout, nbytes) + body
            else:
                frame = pack_frame(("put", window.id, layout, body), link.outbox.frame_limit)
            link.outbox.frames += frame
            window.sent += 1
            window.sent_bytes += nbytes
            if staging is None:
                link.bursts.flush()
            else:
                staging.used = True
                link.flush()
        return True

    def wait_for_room(self, limits: Limits) -> Steps[None]:
        window = self.window
        limits.check_token()
        if not window.has_room():
            what = f"put on queue {self.queue.settings.name!r}"
            yield from wait_locally(
                self.link, window, lambda: bool(window.error) or window.has_room(), limits, what
            )
        self._check()

    def send_staged(
        self, layout: bytes, nbytes: int, staging: Staging, tags: PutTags, limits: Limits
    ) -> Steps[None]:
        while not self.commit(layout, staging.body, nbytes, staging, tags):
            yield from self.wait_for_room(limits)
        if self.link.stuck:
            yield from wait_until_written(self.link, limits)

    def flush(self, limits: Limits) -> Steps[None]:
        return self.counting(self._flush(limits))

    def close(self, limits: Limits) -> Steps[None]:
        if self.link.inherited or self.window.id not in self.link.parties:
            return
        try:
            yield from self.flush(limits)
            if self.queue.settings.writers is not None:
                yield from self.counting(self._finish(limits))
        except Error as error:
            yield from self.leave_after(error)
            raise
        finally:
            self.end()

    def leave_after(self, exception: BaseException) -> Steps[None]:
        """End without flushing. Puts that wait for room stay in line, as if the process had died.

        But after an error of this writer's own they are withdrawn, so that its count is final.
        """
        try:
            if exception is self._raised and not isinstance(exception, UnavailableError):
                assert self._raised is not None
                with contextlib.suppress(Error):
                    self._raised.enqueued = yield from request(
                        self.link, "writer.withdraw", Limits(0), self.window.id
                    )
        finally:
            self.end()

    def counting(self, steps: Steps[None]) -> Steps[None]:
        """Give any error the count of what went in."""
        try:
            yield from steps
        except Error as error:
            self.counted(error)
            raise

    def counted(self, error: Error) -> None:
        error.enqueued = self.window.confirmed
        if isinstance(error, UnavailableError) and self.window.sent > self.window.confirmed:
            error.outcome_unknown = True
        self._raised = error

    def _head_of(self, layout: bytes, nbytes: int) -> bytes:
        """Return an inline put's frame up to its body. The next one likely starts the same."""
        latest_layout, latest_nbytes, head = self._latest_head
        if layout is not latest_layout or nbytes != latest_nbytes:
            message = ("put", self.window.id, layout, bytes(nbytes))
            head = pack_frame(message, self.link.outbox.frame_limit)[: -nbytes or None]
            self._latest_head = (layout, nbytes, head)
        return head

    def _put_in_slot_at_hand(self, body: Body, tags: PutTags) -> bool:
        window, staging = self.window, Staging(self.link)
        if 2 * (window.sent - window.confirmed) >= window.items:
            self.link.catch_up()  # For the slots just freed, which are warmer than our spare ones.
        try:
            if (target := staging.claim_slot_at_hand(body.nbytes)) is None:
                return False
            body.write_into(target)
            return self.commit(body.layout, staging.body, body.nbytes, staging, tags)
        finally:
            if not staging.used:
                staging.discard()

    def _put_slowly(self, body: Body, tags: PutTags, limits: Limits) -> Steps[None]:
        yield from self.wait_for_room(limits)
        staging = Staging(self.link)
        try:
            yield from staging.stage(body, limits)
            yield from self.send_staged(body.layout, body.nbytes, staging, tags, limits)
        finally:
            staging.discard()

    def _flush(self, limits: Limits) -> Steps[None]:
        window = self.window
        if window.confirmed < window.sent:
            self._check()
            yield from request(self.link, "writer.flush", limits, window.id, window.sent)

    def _finish(self, limits: Limits) -> Steps[None]:
        yield from self.wait_until_open()
        yield from request(self.link, "writer.finish", limits, self.window.id)

    def _check(self) -> None:
        if self.window.error is not None:
            raise self.window.error.copy()
        self.link.check()

    def end(self) -> None:
        with self.link.lock:
            self._raised = None
            self.window.on_error(FailedPreconditionError("the writer is closed"))
            self.window.wake()
            if self.link.parties.pop(self.window.id, None):
                self.link.tell(("cancel", self.window.id))
