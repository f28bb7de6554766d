"""The ways to move an array through an execsvc queue, all with default settings."""

import functools
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import execsvc
from benchmarks.trials.channel import Receive, Send
from benchmarks.trials.payloads import Array, Payload


@functools.cache
def client(target: str) -> Any:
    """This process's one client. A "local" daemon ends with the process that asked for it."""
    return execsvc.connect(target)


class Sessions:
    """`writer.put` to `reader.get`."""

    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self.name = uuid.uuid4().hex
        daemon = client("local")
        daemon.queue(self.name, capacity=payload.capacity)
        self.target = daemon.target

    def queue(self) -> Any:
        return client(self.target).queue(self.name)

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        with self.queue().writer() as writer:
            yield lambda mark: writer.put(arrays[mark])

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        with self.queue().reader() as reader:
            yield reader.get


class PlainCalls(Sessions):
    """`enqueue` to `dequeue`, each of which waits for the daemon's answer."""

    @contextmanager
    def sending(self) -> Iterator[Send]:
        arrays = self.payload.arrays_by_mark()
        queue = self.queue()
        yield lambda mark: queue.enqueue(arrays[mark])

    @contextmanager
    def receiving(self) -> Iterator[Receive]:
        yield self.queue().dequeue


class ReserveEnds(Sessions):
    """`writer.reserve`, writing only the first and last element: the cost of a hand-over."""

    @contextmanager
    def sending(self) -> Iterator[Send]:
        spec = execsvc.Spec(self.payload.dtype, self.payload.shape)
        with self.queue().writer() as writer:

            def send(mark: int) -> None:
                with writer.reserve(spec) as array:
                    self.write(array, mark)

            yield send

    def write(self, array: Array, mark: int) -> None:
        elements = array.flat
        elements[0] = elements[-1] = mark


class ReserveFilled(ReserveEnds):
    """`writer.reserve`, writing every byte."""

    def write(self, array: Array, mark: int) -> None:
        array.fill(mark)
