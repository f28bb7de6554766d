"""A barrier lets all of its parties through or none, and a failure names a party."""

from collections import defaultdict
from collections.abc import Iterator

from scripts.faults.cluster.layout import PARTIES
from scripts.faults.history import OK, Call, History, Violation


def check_barriers(history: History) -> Iterator[Violation]:
    rounds: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        if call.op == "barrier":
            rounds[call.name].append(call)
            if _is_verdict(call) and not any(each in call.message for each in PARTIES):
                yield Violation("barrier", f"barrier {call.name} failed, naming nobody", [call])
    for name, calls in rounds.items():
        if not (passed := [call.end for call in calls if call.outcome == OK]):
            continue
        there = {
            call.worker
            for call in calls
            if call.start <= min(passed) and (call.outcome == OK or call.in_doubt)
        }
        if absent := sorted(set(PARTIES) - there):
            what = f"barrier {name} opened, though {', '.join(absent)} failed or had not arrived"
            yield Violation("barrier", what, calls)


def _is_verdict(call: Call) -> bool:
    """The time can also run out on the way to the leader, where no party is known."""
    timed_out = call.outcome == "DeadlineExceededError" and "barrier" in call.message
    return timed_out or call.outcome == "AbortedError"
