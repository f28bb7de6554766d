"""The parallel device."""

from types import TracebackType
from typing import Self

from execsvc_client.blocking.binding import blocking
from execsvc_client.blocking.driver import run
from execsvc_client.blocking.streams import Handle
from execsvc_client.core.streams.syncing import leaving
from execsvc_client.devices.parallel import BaseParallelDevice


class ParallelDevice(BaseParallelDevice[Handle]):
    """Runs each op on several devices at once. Leaving the block syncs; an exception cancels."""

    sync = blocking(BaseParallelDevice._sync)

    def cancel(self) -> None:
        """Cancel everything submitted so far. `sync` reports that like any other error."""
        self._cancel()
        run(self._confirm())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        with leaving(self._host.link, error, self._abort) as syncs:
            if syncs:
                self.sync()
