"""Sorts a snapshot's waits into an answer to "why is it stuck?", for both viewers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from execsvc_server.inspection.shapes import Cause, Holding, Kind, Snapshot, Wait

Level = Literal["blocked", "waiting", "idle"]

BLOCKED_AFTER = 5.0
"""Seconds. A shorter wait is ordinary backpressure."""

_LEVELS: tuple[Level, ...] = ("blocked", "waiting", "idle")
_FOR_WORK: set[Cause] = {"empty", "empty_unwritten", "unset", "batch", "delayed"}
_ON_PROGRESS: set[Cause] = {"computing", "loading", "other_stream", "busy", "leased"}
"""However long these last, the work may simply be long."""
_MOST_HOLDERS = 4


class Holder(Holding):
    waits_for: str | None
    """What the holder is itself held up by."""


class Finding(TypedDict):
    """Everyone who waits on one thing for one reason, and who has that thing's items."""

    level: Level
    kind: Kind
    name: str
    reason: str
    seconds: float
    waits: list[Wait]
    holders: list[Holder]
    more_holders: int


class Report(Snapshot):
    findings: list[Finding]
    """The likeliest cause first."""


def with_findings(snapshot: Snapshot) -> Report:
    groups: dict[tuple[Kind, str, Cause], list[Wait]] = defaultdict(list)
    for wait in snapshot["waits"]:
        groups[wait["kind"], wait["name"], wait["cause"]].append(wait)
    holders = _holders_by_queue(snapshot)
    findings = [_finding(waits, holders) for waits in groups.values()]
    return {**snapshot, "findings": sorted(findings, key=_rank)}


def _holders_by_queue(snapshot: Snapshot) -> dict[str, list[Holder]]:
    # By `who`, since one process may hold on one connection and wait on another.
    held_up = {
        wait["who"]: wait["what"]
        for wait in reversed(snapshot["waits"])
        if wait["cause"] not in _FOR_WORK and wait["cause"] != "leased"
    }
    holders: dict[str, list[Holder]] = defaultdict(list)
    for holding in snapshot["holdings"]:
        holders[holding["queue"]].append({**holding, "waits_for": held_up.get(holding["who"])})
    return holders


def _finding(waits: list[Wait], holders: Mapping[str, Sequence[Holder]]) -> Finding:
    longest = waits[0]
    its_holders = holders.get(longest["name"], ()) if longest["kind"] == "queue" else ()
    name, reason = longest["name"], longest["reason"]
    if longest["kind"] == "stream":  # The viewers put the kind and the name before the reason.
        name, reason = name.removeprefix("stream "), reason.removeprefix(f"{name} is ")
    return {
        "level": _level(longest),
        "kind": longest["kind"],
        "name": name,
        "reason": reason,
        "seconds": longest["seconds"],
        "waits": waits,
        "holders": list(its_holders[:_MOST_HOLDERS]),
        "more_holders": len(its_holders[_MOST_HOLDERS:]),
    }


def _level(wait: Wait) -> Level:
    if wait["cause"] in _FOR_WORK:
        return "idle"
    passing = wait["cause"] in _ON_PROGRESS or wait["seconds"] < BLOCKED_AFTER
    return "waiting" if passing else "blocked"


def _rank(finding: Finding) -> tuple[int, bool, float]:
    """The cause lies further on where a holder waits in its turn, or a stream's node does."""
    passes_on = finding["kind"] == "stream" or any(each["waits_for"] for each in finding["holders"])
    return _LEVELS.index(finding["level"]), passes_on, -finding["seconds"]
