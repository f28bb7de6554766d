"""The view's version only rises and stands for one view, and an old incarnation is refused."""

from collections.abc import Iterator

from scripts.faults.history import OK, Call, History, Violation


def check_views(history: History) -> Iterator[Violation]:
    views = [call for call in history.calls if (call.op, call.outcome) == ("view", OK)]
    ended = sorted(views, key=lambda call: -call.end)
    first_of: dict[int | None, Call] = {}
    highest: Call | None = None
    for call in views:
        while ended and ended[-1].end < call.start:
            earlier = ended.pop()
            highest = max(earlier, highest or earlier, key=_version)
        if highest is not None and _version(call) < _version(highest):
            yield Violation("view", "the version fell", [highest, call])
        if (first := first_of.setdefault(call.version, call)).members != call.members:
            yield Violation(
                "view", f"there were two views of version {call.version}", [first, call]
            )
    for call in history.calls:
        if (call.op, call.outcome) == ("stale send", OK):
            yield Violation("incarnation", f"a send to {call.name}, long gone, succeeded", [call])


def _version(call: Call) -> int:
    return call.version or 0
