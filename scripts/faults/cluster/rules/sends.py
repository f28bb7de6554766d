"""What is received was sent on that key and step, and comes once, in order, with none skipped."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scripts.faults.history import OK, Call, History, Violation

_RESTARTS = ("kill", "terminate", "down")


def check_sends(history: History) -> Iterator[Violation]:
    channels: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in history.calls:
        if call.op in ("send", "recv"):
            channels[call.queue, call.name].append(call)
    for calls in channels.values():
        yield from _check_channel(history, calls)


def _check_channel(history: History, calls: Sequence[Call]) -> Iterator[Violation]:
    sends = {call.keys[0]: call for call in calls if call.op == "send"}
    received: dict[int, Call] = {}
    for call in calls:
        if (call.op, call.outcome) != ("recv", OK):
            continue
        [key] = call.keys
        if key not in sends or call.end < sends[key].start:
            yield Violation("send", f"nobody had sent {key} on {call.name}", [call])
        elif key in received:
            yield Violation("send", f"{key} was received twice", [received[key], call])
        else:
            received[key] = call
    # A send that failed may yet arrive, at any time, so only the others have an order.
    confirmed = [key for key, send in sends.items() if send.outcome == OK]
    arrived = [key for key in confirmed if key in received]
    for key, later in itertools.pairwise(arrived):
        if received[later].start < received[key].start:
            records = [sends[key], sends[later], received[later], received[key]]
            yield Violation("send", f"{later} overtook {key}", records)
    following: Call | None = None
    for key in reversed(confirmed):
        if key in received:
            following = received[key]
        elif following is not None and not _may_be_lost(history, calls, sends[key], following):
            yield Violation("send", f"{key} was skipped", [sends[key], following])


def _may_be_lost(history: History, calls: Sequence[Call], send: Call, following: Call) -> bool:
    """With either daemon, or with a receive whose answer nobody heard."""
    homes = {call.worker.partition("@")[2] for call in (send, following)}
    if any(
        fault.target in homes
        and fault.kind in _RESTARTS
        and fault.end >= send.start
        and fault.start <= following.end
        for fault in history.faults
    ):
        return True
    receives = [call for call in calls if call.op == "recv" and call.start < following.start]
    # A frozen daemon runs a receive when it thaws, which may be after its caller has given up.
    return any(
        call.outcome not in (OK, "DeadlineExceededError") and after.end >= send.start
        for call, after in itertools.pairwise([*receives, following])
    )
