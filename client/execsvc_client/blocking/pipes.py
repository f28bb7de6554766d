"""Pipes."""

from execsvc_client.blocking.binding import blocking
from execsvc_client.core.queues.pipes import BasePipe


class Pipe(BasePipe):
    """A reference to a pipe, which runs on without it. It pickles, and survives a fork."""

    wait = blocking(BasePipe._wait)
    stats = blocking(BasePipe._stats)
    cancel = blocking(BasePipe._cancel)
