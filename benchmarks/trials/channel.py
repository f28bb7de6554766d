"""What the queue trials need from a library that carries arrays between processes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from benchmarks.trials.payloads import Array

Send = Callable[[int], object]  # sends one item with the given mark
Receive = Callable[[], Array]

WINDOW = 1024  # unconfirmed sends: what a writer chooses by itself for 1 KiB items
LEASE_BATCH = 64


class Channel(Protocol):
    """A bounded one-way queue. It is pickled to the processes that open its two ends."""

    def sending(self) -> AbstractContextManager[Send]: ...

    def receiving(self) -> AbstractContextManager[Receive]: ...
