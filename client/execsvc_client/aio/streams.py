"""Streams and handles."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, NoReturn, Self

from execsvc.items.codec import Body
from execsvc_client.aio.binding import awaited
from execsvc_client.aio.driver import Sent, run
from execsvc_client.core.calls import confirm
from execsvc_client.core.limits import Limits, limits_of
from execsvc_client.core.queues.queue import Arrays
from execsvc_client.core.source import LinkSource
from execsvc_client.core.staging import Staging
from execsvc_client.core.streams.handles import BaseHandle, fetch, learn_type
from execsvc_client.core.streams.lane import Node, Remote
from execsvc_client.core.streams.stream import BaseStream
from execsvc_client.core.streams.syncing import leaving
from execsvc_client.core.tokens import BaseToken


class AsyncHandle(BaseHandle):
    """A value in the daemon, which may not be ready yet. Operators on it make nodes."""

    __slots__ = ()

    async def result(
        self,
        *,
        arrays: Arrays = "numpy",
        timeout: float | None = None,
        cancel: BaseToken | None = None,
    ) -> Any:
        """Wait for the value and return a copy. Giving up leaves the node as it is."""
        steps, _stream = fetch(self._remote, limits_of(timeout, cancel), arrays), self._stream
        del self  # So that `fetch` can tell whether the caller has kept the handle.
        return await run(steps)

    async def wait(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Wait for the value without fetching it. Its shape and dtype are then known."""
        await run(learn_type(self._remote, Limits(timeout, cancel)))

    def _refuse_to_fetch(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError("this would block the event loop; use `await handle.result()`")

    __array__ = __bool__ = __int__ = __float__ = __complex__ = _refuse_to_fetch
    __index__ = __dlpack__ = _refuse_to_fetch

    def __format__(self, spec: str) -> str:
        return self._refuse_to_fetch() if spec else str(self)

    def _learn(self) -> None:
        raise TypeError("this handle's shape or dtype depends on data; `await handle.wait()` first")


class AsyncStream(BaseStream[AsyncHandle]):
    """Runs nodes in order. Submitting never waits. A clean exit syncs; an exception cancels."""

    _handle = AsyncHandle

    sync = awaited(BaseStream._sync)
    drain = awaited(BaseStream._drain)

    def cancel(self) -> Sent:
        """Cancel everything submitted so far. Awaiting the result is optional."""
        self._lane.cancel()
        return Sent(lambda: confirm(self._link))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with leaving(self._link, error, self._abort) as syncs:
            if syncs:
                await self.sync()

    def _another(self, source: LinkSource | None = None) -> "AsyncStream":
        lane = self._lane
        return AsyncStream(source or self._source, lane.in_flight, lane.in_flight_bytes, None)

    def _submit(self, node: Node, known: Sequence[Any], body: Body | None) -> list[Remote]:
        if body is None:
            return self._lane.submit(node, known)
        staging = Staging(self._link)
        try:
            staging.snapshot(body)
            return self._lane.submit(node, known, body.layout, body.nbytes, staging)
        finally:
            staging.discard()
