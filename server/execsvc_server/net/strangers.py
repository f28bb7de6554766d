"""The connections that have not yet been admitted, of which there may be only so many."""

from collections.abc import Callable

_MOST = 1024
_LEAST = 64

Close = Callable[[], None]


class Strangers:
    def __init__(self, max_connections: int) -> None:
        self.evicted = 0
        self._limit = max(_LEAST, min(_MOST, max_connections // 4))
        self._by_host: dict[str, dict[Close, None]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, host: str, close: Close) -> None:
        """`close` must call `discard`."""
        if self._count >= self._limit:
            # Refusing the newcomer instead would let a few idle sockets lock everybody out.
            self.evicted += 1
            of_busiest_host = max(self._by_host.values(), key=len)
            next(iter(of_busiest_host))()
        self._by_host.setdefault(host, {})[close] = None
        self._count += 1

    def discard(self, host: str, close: Close) -> None:
        if close in (of_host := self._by_host.get(host, {})):
            del of_host[close]
            self._count -= 1
            if not of_host:
                del self._by_host[host]
