"""Tells what a native call waits on, and how to find the reason."""

import functools
from typing import TYPE_CHECKING

from execsvc_server.inspection.reasons import ON_DISK, Reasons
from execsvc_server.inspection.sightings import UNDER_WAY, Reason, Target
from execsvc_server.net.calls import Call
from execsvc_server.streams.executor import Executor

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

_TAKING = ("dequeue", "lease")


class CallTargets:
    def __init__(self, daemon: "Daemon", reasons: Reasons) -> None:
        self._daemon = daemon
        self._reasons = reasons

    def of(self, call: Call) -> Target | None:
        """None for a call that nobody is held up by, such as the watch on a token."""
        match call.subject:
            case None if call.what != "inspect":
                return "daemon", "", lambda: UNDER_WAY
            case ("queue", str(name)):
                return "queue", name, functools.partial(self._queue, name, call.what)
            case ("cell", str(name)):
                return "cell", name, lambda: Reason("unset", "nobody has set a newer value")
            case ("model", str(name)):
                return "model", name, functools.partial(self._model, name)
            case ("pipe", str(name)):
                return "pipe", name, functools.partial(self._pipe, name)
            case ("kv.get", str(key)):
                return self._reasons.cluster.key(key)
            case ("barrier", str(name)):
                return self._reasons.cluster.barrier(name)
            case ("cluster", str(message)):
                return self._reasons.cluster.call(message)
            case ("stream", Executor() as executor):
                return "stream", executor.name, functools.partial(self._reasons.result, executor)
            case ("stream", None):  # A handle that is being copied from another worker.
                return "daemon", "", lambda: UNDER_WAY
        return None

    def _queue(self, name: str, what: str) -> Reason:
        queue = self._daemon.queues.directory.by_name.get(name)
        if queue is None:
            return Reason("missing", "nobody has created the queue")
        if what.startswith(_TAKING):
            return self._reasons.taking(queue)
        if what.startswith("join"):
            return self._reasons.joining(queue)
        return ON_DISK if what.startswith("opening") else self._reasons.putting(queue)

    def _model(self, name: str) -> Reason:
        model = self._daemon.models.by_name.get(name)
        if model is None:
            return Reason("missing", "nobody serves a model of that name")
        return self._reasons.model(model)

    def _pipe(self, name: str) -> Reason:
        pipe = self._daemon.pipes.by_name.get(name)
        if pipe is None or pipe.state != "running":
            return UNDER_WAY
        cause, text = self._reasons.pipe(pipe, pipe.model)
        return Reason(cause, f"the pipe has not finished: {text}")
