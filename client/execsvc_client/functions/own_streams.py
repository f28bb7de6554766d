"""Chooses the stream for a call that names none and has no handle among its arguments."""

import threading
from collections.abc import Callable
from typing import Any

from execsvc_client.core.streams.stream import BaseStream
from execsvc_client.functions.traced import Traced

NewStream = Callable[[], BaseStream[Any]]

MAX_STREAMS = 16


class OwnStreams(threading.local):
    """Each thread has its own. The caller cannot sync them, so a failure ends one."""

    def __init__(self, new_stream: NewStream) -> None:
        self._new_stream = new_stream
        self._ordered: BaseStream[Any] | None = None
        self._pool: list[BaseStream[Any]] = []

    def choose(self, traced: Traced) -> BaseStream[Any]:
        if not (traced.definition.reads or traced.definition.updates):
            return self._idle()
        own = self.ordered()
        for reference in traced.variable_streams:
            if (named := reference()) is not None and named._link is own._link:
                return named
        return own

    def ordered(self) -> BaseStream[Any]:
        if self._ordered is None or not _is_sound(self._ordered):
            self._ordered = self._new_stream()
        return self._ordered

    def _idle(self) -> BaseStream[Any]:
        """Behind an unfinished call, this one would share its failure."""
        if len(self._pool) == MAX_STREAMS:
            self._pool[0]._link.catch_up()
        pool = self._pool = list(filter(_is_sound, self._pool))
        if (stream := next(filter(_is_idle, pool), None)) is not None:
            return stream
        pool.append(self._new_stream() if len(pool) < MAX_STREAMS else pool.pop(0))
        return pool[-1]


def _is_sound(stream: BaseStream[Any]) -> bool:
    return stream._lane.failed is None and stream._link.failure is None


def _is_idle(stream: BaseStream[Any]) -> bool:
    lane = stream._lane
    # In this order, since another thread may be taking in the news of a failure.
    return lane.is_finished(lane.submitted - 1) and lane.failed is None
