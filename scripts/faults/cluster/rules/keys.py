"""A key is set once, to one value, and stays whatever becomes of the leader."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scripts.faults.history import OK, Call, History, Violation

_TAKEN = "AlreadyExistsError"


def check_keys(history: History) -> Iterator[Violation]:
    by_key: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        if call.op in ("kv.set", "kv.get"):
            by_key[call.name].append(call)
    listings = [
        (call, set(map(str, call.keys)))
        for call in history.calls
        if (call.op, call.outcome) == ("kv.list", OK)
    ]
    for key in sorted(set(by_key).union(*(keys for _, keys in listings))):
        calls = by_key[key]
        sightings = [call for call in calls if call.outcome in (OK, _TAKEN)]
        sightings += [call for call, keys in listings if key in keys]
        if not sightings:
            continue
        first = min(sightings, key=lambda call: call.end)
        yield from _check_value(key, calls, first)
        for listing, keys in listings:
            if listing.start > first.end and key not in keys:
                yield Violation("key", f"key {key} was set, and later missing", [first, listing])
                break


def _check_value(key: str, calls: Sequence[Call], first: Call) -> Iterator[Violation]:
    known = {call.keys[0]: call for call in calls if call.outcome == OK}
    possible = {
        call.keys[0]
        for call in calls
        if call.op == "kv.set" and call.start <= first.end and (call.outcome == OK or call.in_doubt)
    }
    if len(known) > 1:
        yield Violation("key", f"key {key} had {len(known)} values", list(known.values()))
    elif not possible or not possible.issuperset(known):
        what = f"key {key} has a value that was refused, or that nobody had set"
        yield Violation("key", what, [first, *calls])
