"""A stand-in for `multiprocessing.Queue`."""

import multiprocessing
import operator
import warnings
from typing import Any, Generic, TypeVar

from execsvc_client.dropin import primitives
from execsvc_client.dropin.anchor import Anchor
from execsvc_client.dropin.receiving import Receiver
from execsvc_client.dropin.ring import UNBOUNDED, Ring
from execsvc_client.dropin.sending import Sender

T = TypeVar("T")


class ProcessQueue(Generic[T]):
    """A queue between processes, with the methods and exceptions of `multiprocessing.Queue`.

    It starts a daemon if its process tree has none. `ctx` is ignored: any start method works.
    On a system without Linux's locks, the result is a `multiprocessing.Queue`, with a warning.
    """

    def __new__(cls, maxsize: int = 0, *_: object, **__: object) -> Any:
        if primitives.are_available():
            return super().__new__(cls)
        warnings.warn(
            "ProcessQueue needs Linux, so this is a multiprocessing.Queue, which a killed process "
            "can leave locked; a named queue of connect() has no such limit",
            RuntimeWarning,
            stacklevel=2,
        )
        return multiprocessing.get_context("spawn").Queue(maxsize)

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        places = UNBOUNDED if maxsize <= 0 else min(operator.index(maxsize), UNBOUNDED)
        self.__setstate__((Anchor.create(), Ring.create(places)))

    def __getstate__(self) -> tuple[Anchor, Ring]:
        self._check_open()
        return (self._anchor, self._ring)

    def __setstate__(self, state: tuple[Anchor, Ring]) -> None:
        self._anchor, self._ring = state
        self._sender = Sender(*state)
        self._receiver = Receiver(*state)
        self._closed = False

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Add a snapshot of `obj`. Raises `queue.Full` if no place comes free in time."""
        self._check_open()
        self._sender.put(obj, timeout if block else 0)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Take the oldest item. Raises `queue.Empty` if none comes in time."""
        self._check_open()
        item: T = self._receiver.get(timeout if block else 0)
        return item

    def put_nowait(self, obj: T) -> None:
        self.put(obj, False)

    def get_nowait(self) -> T:
        return self.get(False)

    def qsize(self) -> int:
        """Count the items that have been put and not yet got."""
        return self._ring.count()

    def empty(self) -> bool:
        return not self._ring.count()

    def full(self) -> bool:
        return self._ring.count() >= self._ring.places

    def close(self) -> None:
        """End this process's use of the queue. What it put stays for the others."""
        self._closed = True
        self._anchor.release()

    def join_thread(self) -> None:
        """There is nothing to wait for: an item has left the process when `put` returns."""
        if not self._closed:
            raise AssertionError(f"Queue {self!r} not closed")

    def cancel_join_thread(self) -> None:
        """There is nothing to cancel: a process never waits for its items at exit."""

    def __repr__(self) -> str:
        return f"<execsvc {self._anchor.name}>"

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError(f"Queue {self!r} is closed")
