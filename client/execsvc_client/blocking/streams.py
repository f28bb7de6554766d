"""Streams and handles."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np

from execsvc.items.codec import Body
from execsvc_client.blocking.binding import blocking
from execsvc_client.blocking.driver import run
from execsvc_client.core.calls import confirm
from execsvc_client.core.limits import UNLIMITED, limits_of
from execsvc_client.core.party import Steps
from execsvc_client.core.queues.queue import Arrays
from execsvc_client.core.source import LinkSource, open_link
from execsvc_client.core.staging import Staging
from execsvc_client.core.streams.handles import BaseHandle, fetch, learn_type
from execsvc_client.core.streams.lane import Node, Remote
from execsvc_client.core.streams.stream import BaseStream
from execsvc_client.core.streams.syncing import leaving, sync_lanes
from execsvc_client.core.tokens import BaseToken

_NEEDS_A_COPY = "a handle's value is in the daemon, so it cannot be had without a copy"


class Handle(BaseHandle):
    """A value in the daemon, which may not be ready yet. Operators on it make nodes."""

    __slots__ = ()

    def result(
        self,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Wait for the value and return a copy. Giving up leaves the node as it is."""
        steps, _stream = fetch(self._remote, limits_of(timeout, cancel), arrays), self._stream
        del self  # So that `fetch` can tell whether the caller has kept the handle.
        return run(steps)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError(_NEEDS_A_COPY)
        _ = self.dtype  # Refuses a nested item, of which NumPy would make an array of objects.
        return np.asarray(self.result(), dtype)

    def __bool__(self) -> bool:
        return bool(self.result())

    def __int__(self) -> int:
        return int(self.result())

    def __float__(self) -> float:
        return float(self.result())

    def __complex__(self) -> complex:
        return complex(self.result())

    def __format__(self, spec: str) -> str:
        return format(self.result(), spec) if spec else str(self)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only a 0-d handle of integers can be an index")
        return int(self)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Fetch the value, and export that copy."""
        if copy is False:
            raise BufferError(_NEEDS_A_COPY)
        value = np.asarray(self)
        return value.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

    def __repr__(self) -> str:
        if (state := self._state()) == "ready":
            from execsvc_client.blocking.summaries import summarise

            state = summarise(self)
        return self._describe(state)

    def item(self) -> Any:
        """Fetch a value of one element as a Python scalar."""
        return np.asarray(self).item()

    def _learn(self) -> None:
        run(learn_type(self._remote, UNLIMITED))


class Stream(BaseStream[Handle]):
    """Runs nodes in order. Leaving the block syncs; an exception cancels."""

    _handle = Handle

    sync = blocking(BaseStream._sync)
    drain = blocking(BaseStream._drain)

    def __init__(
        self,
        source: LinkSource,
        in_flight: int,
        in_flight_bytes: int,
        cancel: BaseToken | None,
        asynchronous: bool,
        streaming_enqueue: bool,
        device: str | None = None,
        placement: str | None = None,
    ) -> None:
        run(open_link(source, limits_of(None, cancel)))
        super().__init__(source, in_flight, in_flight_bytes, cancel, device, placement)
        self._waits_for_result = not asynchronous
        self._waits = not asynchronous or not streaming_enqueue

    def cancel(self) -> None:
        """Cancel everything submitted so far. `sync` reports that like any other error."""
        self._lane.cancel()
        run(confirm(self._link))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        with leaving(self._link, error, self._abort) as syncs:
            if syncs:
                self.sync()

    def _another(self, source: LinkSource | None = None) -> "Stream":
        lane = self._lane
        return Stream(
            source or self._source, lane.in_flight, lane.in_flight_bytes, None, True, True
        )

    def _submit(self, node: Node, known: Sequence[Any], body: Body | None) -> list[Remote]:
        lane = self._lane
        if body is None and not self._waits:
            if lane.sent - lane.finished >= lane.in_flight:
                self._link.catch_up()
            if lane.sent - lane.finished < lane.in_flight:
                return lane.submit(node, known)
        return run(self._submit_slowly(node, known, body))

    def _submit_slowly(
        self, node: Node, known: Sequence[Any], body: Body | None
    ) -> Steps[list[Remote]]:
        lane = self._lane
        yield from lane.wait_for_room(0 if body is None else body.nbytes, node.limits)
        if body is None:
            outputs = lane.submit(node, known)
        else:
            staging = Staging(self._link)
            try:
                yield from staging.stage(body, node.limits)
                outputs = lane.submit(node, known, body.layout, body.nbytes, staging)
            finally:
                staging.discard()
        if self._waits_for_result:
            try:
                yield from sync_lanes([lane], UNLIMITED, nodes=node.limits)
            except GeneratorExit:
                self._abort()  # The caller will never get the handle.
                raise
        elif self._waits:
            yield from lane.wait_until_accepted(node.limits)
        return outputs
