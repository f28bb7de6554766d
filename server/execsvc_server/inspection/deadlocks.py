"""Finds rings of full queues, each of whose holders waits for room in the next."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from execsvc_server.inspection.shapes import Holding, Wait

Party = tuple[int | None, str]
"""A connection or a pipe."""


def party_of(row: Wait | Holding) -> Party:
    return row["client"], row["who"]


def find_deadlocks(blocked: Iterable[Wait], holdings: Iterable[Holding]) -> dict[str, list[str]]:
    """Return, for each queue in a ring, the names of all that are in it."""
    wanted: dict[Party, set[str]] = defaultdict(set)
    for wait in blocked:
        if (wait["kind"], wait["cause"]) == ("queue", "full"):
            wanted[party_of(wait)].add(wait["name"])
    holders: dict[str, set[Party]] = defaultdict(set)
    for holding in holdings:
        holders[holding["queue"]].add(party_of(holding))
    onward = _stuck_queues(holders, wanted)
    reach = {queue: _reachable(queue, onward) for queue in onward}
    rings = {
        queue: sorted(each for each in reach[queue] if queue in reach[each]) for queue in reach
    }
    # Within one connection, the thread that holds need not be the one that waits.
    return {
        queue: ring
        for queue, ring in rings.items()
        if len({party for each in ring for party in holders[each]}) > 1
    }


def _stuck_queues(
    holders: Mapping[str, set[Party]], wanted: Mapping[Party, set[str]]
) -> dict[str, set[str]]:
    """Those whose every holder waits on another of them, with the ones that they wait on."""
    stuck = set(holders)
    while free := {
        queue
        for queue in stuck
        if not all((wanted[party] & stuck) - {queue} for party in holders[queue])
    }:
        stuck -= free
    return {
        queue: {each for party in holders[queue] for each in wanted[party] & stuck} - {queue}
        for queue in stuck
    }


def _reachable(start: str, onward: Mapping[str, set[str]]) -> set[str]:
    seen: set[str] = set()
    edge = onward[start]
    while edge:
        seen |= edge
        edge = {each for queue in edge for each in onward[queue]} - seen
    return seen
