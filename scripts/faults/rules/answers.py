"""Every call ends in time, and with an answer that the faults account for."""

from collections.abc import Iterator

from scripts.faults.history import (
    ACKS,
    DAEMON,
    DEQUEUES,
    HUNG,
    INTERRUPTED,
    KILLED,
    LEASES,
    OK,
    Call,
    Violation,
)
from scripts.faults.rules.evidence import Evidence

# The promise is a second. The rest is for a machine with more processes than cores.
GRACE = 4.0
_UNTIMED_SECONDS = 15.0
_PAUSES = ("freeze", "stall")


def check_answers(evidence: Evidence) -> Iterator[Violation]:
    connected: dict[str, float] = {}
    for call in evidence.history.calls:
        if call.op == "connect":
            connected[call.worker] = call.start
        if call.outcome == HUNG:
            yield Violation("hang", f"{call.queue}: a call never returned", [call])
        elif _is_late(evidence, call):
            yield Violation("hang", f"{call.queue}: a call took far too long", [call])
        elif not _is_explained(evidence, call, connected.get(call.worker, 0)):
            yield Violation("error", f"{call.queue}: no fault explains {call.outcome}", [call])


def _is_late(evidence: Evidence, call: Call) -> bool:
    if call.end - call.start < GRACE:
        return False
    timeline = evidence.timeline
    pauses = timeline.faults(call.worker, call.start, call.end, _PAUSES)
    if not pauses and (restarts := timeline.restarts(call.start, call.end)):
        return call.end - restarts[0].end > GRACE
    pauses += timeline.faults(DAEMON, call.start, call.end, _PAUSES)
    seconds = call.end - call.start - sum(pause.end - pause.start for pause in pauses)
    if call.timeout is not None:
        return seconds > call.timeout + GRACE
    # A take may rightly wait for items. It has to end with its queue, or it counts as hung.
    return seconds > _UNTIMED_SECONDS and call.op not in DEQUEUES | LEASES


def _is_explained(evidence: Evidence, call: Call, connected: float) -> bool:
    if call.outcome in (OK, INTERRUPTED, KILLED):
        return True
    if call.outcome == "DeadlineExceededError":
        return call.timeout is not None
    if call.outcome == "QueueClosedError":
        return call.op in DEQUEUES | LEASES
    if call.outcome == "FailedPreconditionError" and call.op in ACKS | {"nack", "extend"}:
        return True  # The rule for leases judges these.
    timeline = evidence.timeline
    restarted = bool(timeline.restarts(connected, call.end))
    if call.outcome == "NotFoundError":
        return restarted and not _uses_only_durable_queues(evidence, call)
    closed = bool(timeline.faults(call.worker, connected, call.end, ("closing",)))
    if call.outcome == "FailedPreconditionError":
        return closed
    if call.outcome not in ("UnavailableError", "CancelledError"):
        return False
    return bool(
        restarted
        or closed
        or call.op == "connect"
        or timeline.faults(call.worker, connected, call.end, ("silence",))
        or timeline.disconnections(call.worker, connected, call.end)
        or timeline.disconnections(DAEMON, connected, call.end)
    )


def _uses_only_durable_queues(evidence: Evidence, call: Call) -> bool:
    queue = evidence.history.queues[call.queue]
    if call.op in ("forward", "open") and queue.forward_to is not None:
        return queue.durable and evidence.history.queues[queue.forward_to].durable
    return queue.durable
