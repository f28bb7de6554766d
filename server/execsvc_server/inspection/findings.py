"""Sorts a snapshot's waits and refusals into an answer to "why is it stuck?", for both viewers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from execsvc_server.inspection.deadlocks import find_deadlocks, party_of
from execsvc_server.inspection.shapes import (
    FOR_WORK,
    ON_PROGRESS,
    Cause,
    Holding,
    Kind,
    Refusal,
    Snapshot,
    Wait,
)
from execsvc_server.text import counted, format_size

Level = Literal["deadlock", "refusing", "blocked", "waiting", "idle"]

BLOCKED_AFTER = 5.0
"""Seconds. A shorter wait is ordinary backpressure."""

_LEVELS: tuple[Level, ...] = ("deadlock", "refusing", "blocked", "waiting", "idle")
_NEARLY_ALL = 0.9
_MOST_HOLDERS = 4


class Holder(Holding):
    waits_for: str | None
    """What the holder is itself held up by."""


class Finding(TypedDict):
    """Everyone who waits on one thing for one reason, and who has that thing's items."""

    level: Level
    kind: Kind | Literal["limit"]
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
    groups: dict[tuple[Kind, str, Cause, str], list[Wait]] = defaultdict(list)
    for wait in snapshot["waits"]:
        # The cluster is one thing with no name, on which calls wait for unlike reasons.
        reason = wait["reason"] if wait["kind"] == "cluster" else ""
        groups[wait["kind"], wait["name"], wait["cause"], reason].append(wait)
    holders = _holders_by_queue(snapshot)
    findings = [_finding(waits, holders) for waits in groups.values()]
    _mark_deadlocks(findings, snapshot["holdings"])
    findings += map(_limit_finding, filter(_is_current, snapshot["refusals"]))
    return {**snapshot, "findings": sorted(findings, key=_rank)}


def _holders_by_queue(snapshot: Snapshot) -> dict[str, list[Holder]]:
    held_up = [
        wait
        for wait in reversed(snapshot["waits"])
        if wait["cause"] not in FOR_WORK and wait["cause"] != "leased"
    ]
    of_connection = {party_of(wait): wait["what"] for wait in held_up}
    # One process may also hold on one connection and wait on another.
    of_process = {wait["who"]: wait["what"] for wait in held_up}
    holders: dict[str, list[Holder]] = defaultdict(list)
    for holding in snapshot["holdings"]:
        what = of_connection.get(party_of(holding)) or of_process.get(holding["who"])
        holders[holding["queue"]].append({**holding, "waits_for": what})
    return holders


def _mark_deadlocks(findings: list[Finding], holdings: Sequence[Holding]) -> None:
    blocked = [each for each in findings if each["level"] == "blocked"]
    waits = [wait for each in blocked for wait in each["waits"] if _level(wait) == "blocked"]
    rings = find_deadlocks(waits, holdings)
    for finding in blocked:
        if finding["kind"] == "queue" and (ring := rings.get(finding["name"])):
            names = ", ".join(map(repr, ring[:_MOST_HOLDERS]))
            names += " and more" * (len(ring) > _MOST_HOLDERS)
            finding["level"] = "deadlock"
            finding["reason"] += f"; the holders of queues {names} wait for each other"


def _is_current(refusal: Refusal) -> bool:
    return refusal["recent"] or _is_full(refusal)


def _is_full(refusal: Refusal) -> bool:
    return refusal["used"] >= _NEARLY_ALL * refusal["limit"] > 0


def _limit_finding(refusal: Refusal) -> Finding:
    show = format_size if refusal["setting"].endswith("memory") else "{:,}".format
    state = "it is full" if _is_full(refusal) else "it had too little room"
    parts = [
        f"{state} ({show(refusal['used'])} of {show(refusal['limit'])} in use), "
        f"and has refused {counted(refusal['count'], 'call')} so far",
        *(
            f"{each['who']}{', which has gone,' * each['gone']} holds {show(each['used'])}"
            for each in refusal["consumers"]
        ),
    ]
    return {
        "level": "refusing",
        "kind": "limit",
        "name": refusal["setting"],
        "reason": "; ".join(parts),
        "seconds": 0.0,
        "waits": [],
        "holders": [],
        "more_holders": 0,
    }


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
    if wait["cause"] in FOR_WORK:
        return "idle"
    passing = wait["cause"] in ON_PROGRESS or wait["seconds"] < BLOCKED_AFTER
    return "waiting" if passing else "blocked"


def _rank(finding: Finding) -> tuple[int, bool, float]:
    """The cause lies further on where a holder waits in its turn, or a stream's node does."""
    passes_on = finding["kind"] == "stream" or any(each["waits_for"] for each in finding["holders"])
    return _LEVELS.index(finding["level"]), passes_on, -finding["seconds"]
