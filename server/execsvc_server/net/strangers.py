"""Native peers that have yet to finish their handshake. They get little room, and little log."""

import functools
import logging
import math
import time
from typing import TYPE_CHECKING

from execsvc.errors import Error, UnavailableError
from execsvc_server.net.channel import Channel

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

logger = logging.getLogger("execsvc")

_LEAST_AT_ONCE = 64
_MOST_AT_ONCE = 1024
_LOG_LINES = 10
_LOG_SECONDS = 10.0


class Strangers:
    def __init__(self, most: int) -> None:
        self._most = most
        self._count = 0
        self._by_host: dict[str, dict[Channel, None]] = {}
        self._window_ends = -math.inf
        self._lines = self._unlogged = 0

    def add(self, channel: Channel, host: str) -> None:
        """Make room rather than refuse, or idle sockets could keep every real client out."""
        if self._count >= self._most:
            busiest = max(self._by_host.values(), key=len)
            oldest = next(iter(busiest))
            why = f"more than {self._most} connections were shaking hands, and this was the oldest"
            oldest.close(UnavailableError(why))
        self._by_host.setdefault(host, {})[channel] = None
        self._count += 1

    def discard(self, channel: Channel, host: str) -> None:
        if channel in (channels := self._by_host.get(host, {})):
            del channels[channel]
            self._count -= 1
            if not channels:
                del self._by_host[host]

    def log_refusal(self, host: str, error: Error) -> None:
        if (now := time.monotonic()) >= self._window_ends:
            self._window_ends, self._lines = now + _LOG_SECONDS, 0
        self._lines += 1
        if self._lines > _LOG_LINES:
            self._unlogged += 1
            return
        note = f" (and {self._unlogged} before it, not logged)" if self._unlogged else ""
        if self._lines == _LOG_LINES:
            note = f" (further ones are only counted, for up to {_LOG_SECONDS:g} s)"
        self._unlogged = 0
        logger.warning("refused a client at %s: %s%s", host or "a Unix socket", error, note)


@functools.cache
def strangers_of(daemon: "Daemon") -> Strangers:
    share = daemon.settings.max_connections // 4
    return Strangers(min(max(share, _LEAST_AT_ONCE), _MOST_AT_ONCE))
