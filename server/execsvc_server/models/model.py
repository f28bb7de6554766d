"""One named model: loading it, and running requests on it a few at a time."""

import time
from typing import Any

from execsvc.errors import Error, NotFoundError
from execsvc.items.spec import pack_spec
from execsvc_server.models.inputs import check_inputs
from execsvc_server.models.onnx import Arrays, OnnxSession
from execsvc_server.models.sources import locate
from execsvc_server.runtime.jobs import Event, Steps, in_thread
from execsvc_server.runtime.scheduler import Workers

_VERSION = 1
# The runtime spreads one request over the cores. A few at once keep short ones from waiting.
_CONCURRENT_RUNS = 4


class Model:
    def __init__(self, name: str, source: str) -> None:
        self.name = name
        self._source = source
        self._settled = Event()
        self._session: OnnxSession | None = None
        self._load_error: Error | None = None
        self._running = 0
        self._waiting: dict[Event, int] = {}
        self._requests = 0
        self._failures = 0
        self._run_seconds = 0.0

    def load(self, workers: Workers) -> Steps[None]:
        try:
            self._session = yield from in_thread(workers, lambda: OnnxSession(locate(self._source)))
        except Error as error:
            self._load_error = type(error)(f"model {self.name!r} failed to load: {error}")
            raise self._load_error.copy() from None
        finally:
            self._settled.set()

    def describe(self, version: int | None) -> Steps[dict[str, Any]]:
        if version not in (None, _VERSION):
            raise NotFoundError(f"model {self.name!r} has version {_VERSION}, not {version}")
        session = yield from self._loaded()
        return {
            "name": self.name,
            "version": _VERSION,
            "inputs": [(name, pack_spec(spec)) for name, spec in session.inputs.items()],
            "outputs": [(name, pack_spec(spec)) for name, spec in session.outputs.items()],
        }

    def infer(self, inputs: Any, workers: Workers, priority: int = 0) -> Steps[Arrays]:
        session = yield from self._loaded()
        self._requests += 1
        try:
            run = session.prepare(check_inputs(self.name, session.inputs, inputs))
            yield from self._take_turn(priority)
            started = time.perf_counter()
            try:
                return (yield from in_thread(workers, run.work, lambda: self._end_turn(started)))
            finally:
                run.stop()
        except Error:
            self._failures += 1
            raise

    def stats(self) -> dict[str, Any]:
        return {
            "state": "ready" if self._session else "failed" if self._load_error else "loading",
            "running": self._running,
            "waiting": len(self._waiting),
            "requests": self._requests,
            "failures": self._failures,
            "run_seconds": self._run_seconds,
        }

    def _loaded(self) -> Steps[OnnxSession]:
        yield self._settled
        if self._session is None:
            assert self._load_error is not None
            raise self._load_error.copy()
        return self._session

    def _take_turn(self, priority: int) -> Steps[None]:
        if self._running >= _CONCURRENT_RUNS:
            turn = Event()
            self._waiting[turn] = priority
            try:
                yield turn
            finally:
                del self._waiting[turn]
        self._running += 1

    def _end_turn(self, started: float) -> None:
        self._run_seconds += time.perf_counter() - started
        self._running -= 1
        if self._waiting:
            min(self._waiting, key=self._waiting.__getitem__).set()
