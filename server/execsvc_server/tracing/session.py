"""One client's trace, which ends with that client at the latest."""

import os
import time
import weakref
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from execsvc.errors import FailedPreconditionError
from execsvc_server.net.connection import Connection
from execsvc_server.net.party import Party
from execsvc_server.runtime.timers import Timer
from execsvc_server.tracing.recorder import Recorder

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

# With the longest names, this many still fit a frame.
_RECORDS_PER_READ = 1000
_SAMPLE_SECONDS = 0.01
_QUEUES_PER_SAMPLE = 50

_traces: "weakref.WeakKeyDictionary[Daemon, Trace]" = weakref.WeakKeyDictionary()
"""Each daemon's one, until it has been read to its end."""


class Trace(Party):
    def __init__(self, connection: Connection, id: int) -> None:
        self._daemon = daemon = connection.daemon
        if (other := _traces.get(daemon)) is not None:
            raise FailedPreconditionError(
                f"only one trace is recorded at a time, and {other.connection.client.label} has one"
            )
        connection.add(id, self)
        _traces[daemon] = self
        self.connection: Connection = connection
        self._id = id
        self._recorder = daemon.reactor.trace = Recorder()
        self._samples = self._sample_queues()
        self._timer: Timer | None = None
        self._sample()

    def facts(self) -> dict[str, Any]:
        return {"id": self._id, "pid": os.getpid(), "began": time.time()}

    def read(self) -> dict[str, Any]:
        recorder = self._recorder
        records = recorder.take(_RECORDS_PER_READ)
        if self._timer is None and not recorder.has_records:
            self.connection.end(self._id)
        return {"events": records, "dropped": recorder.dropped, "more": recorder.has_records}

    def stop(self) -> float:
        """Return how long it ran. What it has recorded can still be read."""
        self._stop_recording()
        return time.monotonic() - self._recorder.began

    def end(self) -> None:
        self._stop_recording()
        del _traces[self._daemon]

    def _stop_recording(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = self._daemon.reactor.trace = None
            self._samples.close()

    def _sample(self) -> None:
        next(self._samples)
        self._timer = self._daemon.reactor.later(_SAMPLE_SECONDS, self._sample)

    def _sample_queues(self) -> Generator[None, None, None]:
        """Depths are sampled, so that no put or ack needs to know of tracing."""
        known: dict[str, tuple[int, int]] = {}
        while True:
            queues = list(self._daemon.queues.directory.by_name.values())
            before, known = known, {}
            for count, queue in enumerate(queues, 1):
                name, stats = queue.settings.name, queue.core.stats()
                known[name] = size, leased = stats["size"], stats["leased"]
                if known[name] != before.get(name, (0, 0)):
                    self._recorder.count(f"queue {name!r}", items=size, leased=leased)
                if not count % _QUEUES_PER_SAMPLE:
                    yield
            yield
