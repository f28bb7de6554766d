"""Every call ends by its deadline or the keep-alive time, with an answer that it may have."""

from collections.abc import Iterator

from scripts.faults.cluster.layout import PIPED
from scripts.faults.history import HUNG, KEEP_ALIVE, KILLED, OK, Call, History, Violation
from scripts.faults.rules.answers import GRACE

_LATE, _GONE, _STALE = "DeadlineExceededError", "NotFoundError", "FailedPreconditionError"
# A worker that stopped in good order is in no view, and one that was restarted is refused.
_OF_A_PEER = (_GONE, _STALE)
_ERRORS = {
    "kv.set": ("AlreadyExistsError",),
    "barrier": ("AbortedError",),
    **dict.fromkeys(("send", "stale send", "recv", "vigil", "worker", "use handle"), _OF_A_PEER),
    **dict.fromkeys(("expire", "cancel"), ("CancelledError", *_OF_A_PEER)),
}
_OF_A_QUEUE = ("QueueClosedError", "CancelledError", _STALE)
_NEVER_ANSWERED = ("expire", "cancel", "vigil")
_OUTAGES = ("freeze", "stall", "down")


def check_answers(history: History) -> Iterator[Violation]:
    for call in history.calls:
        if call.outcome == HUNG:
            yield Violation("hang", f"{call.queue}: a call never returned", [call])
        elif call.timeout is not None and call.end - call.start > call.timeout + GRACE:
            yield Violation("hang", f"{call.queue}: a call outlived its deadline", [call])
        elif _sat_out_an_outage(history, call):
            yield Violation("hang", f"{call.queue}: a call outlived the keep-alive time", [call])
        elif not _may_answer(call):
            yield Violation("error", f"{call.queue}: no fault explains {call.outcome}", [call])
        elif call.op == "expire" and call.outcome == _LATE and is_early(call):
            yield Violation("token", "a token expired before its time", [call])
        elif call.torn and call.queue != PIPED:
            yield Violation("torn", f"{call.queue}: the contents of {call.torn} are wrong", [call])


def is_early(call: Call) -> bool:
    return call.end - call.start < (call.timeout or 0)


def _sat_out_an_outage(history: History, call: Call) -> bool:
    """Only the round's last: before that a worker may have yet to join, which calls wait for."""
    return any(
        min(call.end, fault.end) - max(call.start, fault.start) > KEEP_ALIVE + GRACE
        for fault in history.faults[-1:]
        if fault.target in call.needs and fault.kind in _OUTAGES
    )


def _may_answer(call: Call) -> bool:
    """On a busy machine any link can fall silent, so `UnavailableError` needs no fault."""
    if call.outcome == OK:
        return call.op not in _NEVER_ANSWERED
    if call.outcome == _LATE:
        return call.timeout is not None and call.op != "cancel"
    others = _OF_A_QUEUE if call.queue == PIPED else _ERRORS.get(call.op, ())
    return call.outcome in (KILLED, "KeyboardInterrupt", "UnavailableError", *others)
