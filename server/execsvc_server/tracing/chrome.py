"""Writes records in the JSON form of Chrome's Trace Event Format, which Perfetto opens."""

import itertools
import json
from dataclasses import dataclass
from typing import Any, TextIO

from execsvc_server.tracing.recorder import Record

_encode = json.JSONEncoder(separators=(",", ":"), default=repr).encode


@dataclass(slots=True)
class _Track:
    thread: int
    busy_until: float = 0.0
    overlaps: bool = False


class TraceFile:
    def __init__(self, file: TextIO, pid: int) -> None:
        self.records = 0
        self._file = file
        self._pid = pid
        self._tracks: dict[str, _Track] = {}
        self._span_ids = itertools.count(1)
        process = {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": "execsvc"}}
        file.write('{"traceEvents":[\n' + _encode(process))

    def add(self, record: Record) -> None:
        track, name, began, ended, args = record
        self.records += 1
        if ended is None:
            self._write(ph="C", name=track, ts=_microseconds(began), args=args)
        else:
            self._add_span(track, name, _microseconds(began), _microseconds(ended), args or {})

    def finish(self, **facts: object) -> None:
        self._file.write(f'\n],"displayTimeUnit":"ms","otherData":{_encode(facts)}}}\n')

    def _add_span(
        self, title: str, name: str, began: float, ended: float, args: dict[str, Any]
    ) -> None:
        track = self._tracks.get(title) or self._add_track(title)
        # Spans on a thread must nest, or Perfetto drops them. Async ones may overlap freely.
        track.overlaps |= began < track.busy_until
        if track.overlaps:
            span = {"cat": "execsvc", "name": f"{title}: {name}"}
            id = {"local": hex(next(self._span_ids))}
            self._write(ph="b", ts=began, id2=id, args=args, **span)
            self._write(ph="e", ts=ended, id2=id, **span)
        else:
            track.busy_until, length = ended, round(ended - began, 3)
            self._write(ph="X", tid=track.thread, name=name, ts=began, dur=length, args=args)

    def _add_track(self, title: str) -> _Track:
        # Above the pid, since the thread with that very number would count as the main one.
        track = self._tracks[title] = _Track(self._pid + 1 + len(self._tracks))
        self._write(ph="M", tid=track.thread, name="thread_name", args={"name": title})
        return track

    def _write(self, **event: object) -> None:
        self._file.write(",\n" + _encode({"pid": self._pid, "tid": self._pid, **event}))


def _microseconds(seconds: float) -> float:
    return round(seconds * 1e6, 3)
