"""Once the faults have ended, every kind of work succeeds again, with the clients that it had."""

from collections.abc import Iterator, Sequence

from scripts.faults.cluster.layout import DAEMONS, ActorPlan
from scripts.faults.cluster.rules.answers import is_early
from scripts.faults.history import DEQUEUES, LEASES, OK, Call, Fault, Violation

_GOALS = {
    "keys": ("kv.set", "kv.list"),
    "barrier": ("barrier",),
    "view": ("view",),
    "sender": ("send",),
    "receiver": ("recv",),
    "handles": ("use handle",),
    "tokens": ("expire", "cancel"),
    "consumer": ("take",),
}
_SUCCESSES = {
    "kv.set": (OK, "AlreadyExistsError"),
    "stale send": ("FailedPreconditionError",),
    "expire": ("DeadlineExceededError",),
    "cancel": ("CancelledError",),
}
_SHOWN = 4


def check_recovery(
    actors: Sequence[ActorPlan], calls: Sequence[Call], faults: Sequence[Fault], since: float
) -> Iterator[Violation]:
    reached = {
        (call.worker, "take" if call.op in DEQUEUES | LEASES else call.op)
        for call in calls
        if call.start >= since and _is_success(call)
    }
    restarted = any(each.target in DAEMONS and each.kind != "freeze" for each in faults)
    for actor in actors:
        goals = _GOALS.get(actor.role, ()) + ("stale send",) * (restarted and actor.role == "view")
        if missed := [goal for goal in goals if (actor.name, goal) not in reached]:
            last = [call for call in calls if call.worker == actor.name][-_SHOWN:]
            what = f"{actor.name} got no right answer to {' or '.join(missed)} after the faults"
            yield Violation("recovery", what, last)


def _is_success(call: Call) -> bool:
    if call.op == "view":
        return call.members.count(",") + 1 == len(DAEMONS) and "lost" not in call.members
    if call.op == "cancel" and is_early(call):
        return False
    return call.outcome in _SUCCESSES.get(call.op, (OK,))
