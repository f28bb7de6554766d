"""Depths and rates over time, worked out from one snapshot after another."""

from collections import deque
from collections.abc import Iterator, Sequence

from execsvc_server.inspection.shapes import Snapshot

Key = tuple[str, str, str]
"""A kind of thing, its name, and a figure of it."""

_SAMPLES = 120


class History:
    def __init__(self) -> None:
        self._last: Snapshot | None = None
        self._series: dict[Key, deque[float]] = {}

    def add(self, snapshot: Snapshot) -> None:
        values = dict(_levels(snapshot))
        if self._last is None or self._last["incarnation"] != snapshot["incarnation"]:
            self._series = {}
        else:
            values.update(_rates(self._last, snapshot))
        # Only what is still there, so that passing names do not pile up.
        self._series = {key: self._series.get(key) or deque(maxlen=_SAMPLES) for key in values}
        for key, value in values.items():
            self._series[key].append(value)
        self._last = snapshot

    def of(self, kind: str, name: str, figure: str) -> Sequence[float]:
        return list(self._series.get((kind, name, figure), ()))


def _levels(snapshot: Snapshot) -> Iterator[tuple[Key, float]]:
    yield ("daemon", "", "items"), snapshot["totals"]["items"]
    for queue in snapshot["queues"]:
        yield ("queue", queue["name"], "size"), queue["size"]


def _totals(snapshot: Snapshot) -> Iterator[tuple[Key, float]]:
    yield ("daemon", "", "enqueued"), snapshot["totals"]["enqueued"]
    yield ("daemon", "", "dequeued"), snapshot["totals"]["dequeued"]
    for queue in snapshot["queues"]:
        yield ("queue", queue["name"], "enqueued"), queue["enqueued"]
        yield ("queue", queue["name"], "dequeued"), queue["dequeued"]
    for stream in snapshot["streams"]:
        yield ("stream", f"{stream['client']}/{stream['id']}", "finished"), stream["finished"]
    for model in snapshot["models"]:
        yield ("model", model["name"], "requests"), model["requests"]
    for pipe in snapshot["pipes"]:
        yield ("pipe", pipe["name"], "forwarded"), pipe["forwarded"]


def _rates(earlier: Snapshot, later: Snapshot) -> Iterator[tuple[Key, float]]:
    seconds = later["uptime"] - earlier["uptime"]
    before = dict(_totals(earlier))
    for key, total in _totals(later):
        if key in before and seconds > 0:
            # A total falls when its queue is deleted, or its model reloaded.
            yield key, max(total - before[key], 0) / seconds
