"""Readiness of descriptors. `epoll` is used bare, as `selectors` adds 1 µs to every wake-up."""

import select
import selectors
from collections.abc import Sequence
from typing import Protocol

READABLE = select.POLLIN
WRITABLE = select.POLLOUT


class Poller(Protocol):
    def fileno(self) -> int: ...

    def register(self, descriptor: int, events: int, /) -> None: ...

    def unregister(self, descriptor: int, /) -> None: ...

    def poll(self, seconds: float, most: int, /) -> Sequence[tuple[int, int]]: ...

    def close(self) -> None: ...


class _SelectorPoller:
    """For systems without `epoll`."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()

    def fileno(self) -> int:
        return self._selector.fileno()

    def register(self, descriptor: int, events: int, /) -> None:
        reading = selectors.EVENT_READ if events & READABLE else 0
        writing = selectors.EVENT_WRITE if events & WRITABLE else 0
        self._selector.register(descriptor, reading | writing)

    def unregister(self, descriptor: int, /) -> None:
        self._selector.unregister(descriptor)

    def poll(self, seconds: float, _most: int, /) -> Sequence[tuple[int, int]]:
        return [
            (
                key.fd,
                (READABLE if events & selectors.EVENT_READ else 0)
                | (WRITABLE if events & selectors.EVENT_WRITE else 0),
            )
            for key, events in self._selector.select(seconds)
        ]

    def close(self) -> None:
        self._selector.close()


def open_poller() -> Poller:
    return select.epoll() if hasattr(select, "epoll") else _SelectorPoller()
