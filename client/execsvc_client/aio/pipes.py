"""Pipes."""

from typing import Any

from execsvc_client.aio.binding import awaited
from execsvc_client.blocking.pipes import Pipe
from execsvc_client.core.queues.pipes import BasePipe


class AsyncPipe(BasePipe):
    """A reference to a pipe, which runs on without it. It unpickles as a blocking one."""

    wait = awaited(BasePipe._wait)
    stats = awaited(BasePipe._stats)
    cancel = awaited(BasePipe._cancel)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Pipe, (self._pipe,))
