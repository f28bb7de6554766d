"""A barrier lets all of its parties through or none, and a failure names a party."""

from collections import defaultdict
from collections.abc import Iterator

from scripts.faults.cluster.layout import PARTIES
from scripts.faults.history import OK, Call, History, Violation

_VERDICTS = ("AbortedError", "DeadlineExceededError")


def check_barriers(history: History) -> Iterator[Violation]:
    rounds: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        if call.op == "barrier":
            rounds[call.name].append(call)
            # One that never reached the leader knows of no party, and names the leader.
            named = (*PARTIES, "the leader")
            if call.outcome in _VERDICTS and not any(each in call.message for each in named):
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
