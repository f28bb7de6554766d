"""The parallel device."""

from types import TracebackType
from typing import Self

from execsvc_client.aio.binding import awaited
from execsvc_client.aio.driver import Sent, run
from execsvc_client.aio.streams import AsyncHandle
from execsvc_client.core.limits import Limits
from execsvc_client.core.streams.syncing import leaving
from execsvc_client.core.tokens import BaseToken
from execsvc_client.devices.parallel import BaseParallelDevice


class AsyncParallelDevice(BaseParallelDevice[AsyncHandle]):
    """Runs each op on several devices at once. A clean exit syncs; an exception cancels."""

    sync = awaited(BaseParallelDevice._sync)

    async def drain(self, *, timeout: float | None = None, cancel: BaseToken | None = None) -> None:
        """Wait until no node waits in the client, and the next would not have to."""
        limits = Limits(timeout, cancel)
        for lane in self._lanes:
            await run(lane.wait_for_room(0, limits))

    def cancel(self) -> Sent:
        """Cancel everything submitted so far. Awaiting the result is optional."""
        self._cancel()
        return Sent(self._confirm)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, _: TracebackType | None
    ) -> None:
        with leaving(self._host.link, error, self._abort) as syncs:
            if syncs:
                await self.sync()
