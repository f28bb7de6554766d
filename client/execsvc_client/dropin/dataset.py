"""Feeds a torch DataLoader from a queue."""

from collections.abc import Iterator
from typing import Any

from execsvc.errors import InvalidArgumentError, missing_extra
from execsvc.items.arrays import wants_torch
from execsvc_client.blocking.queues import Queue
from execsvc_client.core.queues.queue import Arrays

try:
    from torch.utils.data import IterableDataset
except ImportError:
    raise missing_extra("torch", "QueueDataset") from None


class QueueDataset(IterableDataset[Any]):
    """Yields a queue's items until it ends. A DataLoader's workers share them, each item once.

    It ends when the queue is closed and empty. `arrays="torch"` makes tensors of the arrays.
    """

    def __init__(self, queue: Queue, arrays: Arrays = "numpy") -> None:
        if not isinstance(queue, Queue):
            raise InvalidArgumentError(
                "QueueDataset needs a named queue, whose close() ends the loop for every worker, "
                f'not {type(queue).__name__}; execsvc.connect("local").queue(name) makes one'
            )
        wants_torch(arrays)
        self._queue = queue
        self._arrays = arrays

    def __iter__(self) -> Iterator[Any]:
        with self._queue.reader(arrays=self._arrays) as reader:
            yield from reader
