"""Barriers. A round ends for all of its parties at once, and the name is then free for another."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from execsvc.checks import check_count, check_name
from execsvc.cluster.view import listed
from execsvc.errors import (
    AbortedError,
    AlreadyExistsError,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
)

W = TypeVar("W")
"""Whatever the caller knows a waiter by."""

Parties = int | tuple[str, ...]
"""How many there are, or their names."""

MAX_PARTIES = 2**16
LATECOMER_SECONDS = 60.0
_MOST_BROKEN = 1024


def check_parties(parties: object) -> Parties:
    if not isinstance(parties, list | tuple | set | frozenset):
        return check_count("parties", parties, most=MAX_PARTIES)
    names = tuple(sorted({check_name("party", each) for each in parties}))
    if not 0 < len(names) == len(parties) <= MAX_PARTIES:
        raise InvalidArgumentError(f"parties must list from 1 to {MAX_PARTIES} different names")
    return names


class Verdict(NamedTuple, Generic[W]):
    waiters: Sequence[W] = ()
    error: Error | None = None


class _Round(Generic[W]):
    def __init__(self, parties: Parties) -> None:
        self.parties = parties
        self.size = parties if isinstance(parties, int) else len(parties)
        self.missing = set() if isinstance(parties, int) else set(parties)
        self.arrived: dict[W, str] = {}

    def progress(self) -> str:
        if self.missing:
            return f"{listed(sorted(self.missing))} had not arrived"
        return f"{len(self.arrived)} of {self.size} had arrived: {listed(self.arrived.values())}"


class _Broken(NamedTuple):
    """A round that lost a party. Those who come late must hear of that, or would wait for ever."""

    error: Error
    told: list[str]
    size: int
    until: float


class Barriers(Generic[W]):
    def __init__(self) -> None:
        self._rounds: dict[str, _Round[W]] = {}
        self._broken: dict[str, _Broken] = {}

    def __len__(self) -> int:
        return len(self._rounds)

    def __contains__(self, name: str) -> bool:
        return name in self._rounds

    @property
    def waiting(self) -> int:
        return sum(len(round.arrived) for round in self._rounds.values())

    def progress(self, name: str) -> str | None:
        return self._rounds[name].progress() if name in self._rounds else None

    def arrive(self, name: str, parties: Parties, party: str, waiter: W, now: float) -> Verdict[W]:
        round = self._rounds.get(name) or _Round(parties)
        _check_arrival(name, round, parties, party)
        if (error := self._tell_latecomer(name, party, now)) is not None:
            return Verdict([waiter], error)
        round.arrived[waiter] = party
        round.missing.discard(party)
        if len(round.arrived) < round.size:
            self._rounds[name] = round
            return Verdict()
        self._rounds.pop(name, None)
        return Verdict(list(round.arrived))

    def time_out(self, name: str, waiter: W) -> Verdict[W]:
        if (round := self._end_round_of(name, waiter)) is None:
            return Verdict()
        why = f"barrier {name!r} timed out for {round.arrived[waiter]}; {round.progress()}"
        return Verdict(list(round.arrived), DeadlineExceededError(why))

    def leave(self, name: str, waiter: W, now: float) -> Verdict[W]:
        """A party that waits has died, or given up."""
        if (round := self._end_round_of(name, waiter)) is None:
            return Verdict()
        return self._break(name, round, f"{round.arrived[waiter]} died or gave up", now)

    def lose(self, party: str, now: float) -> list[Verdict[W]]:
        """Fail the rounds that wait for this party by name."""
        names = [name for name, round in self._rounds.items() if party in round.missing]
        why = f"{party} is gone"
        # It counts as told, so that its successor is not refused for its own death.
        return [self._break(each, self._rounds.pop(each), why, now, party) for each in names]

    def clear(self, error: Error) -> list[Verdict[W]]:
        rounds, self._rounds, self._broken = self._rounds, {}, {}
        return [Verdict(list(round.arrived), error) for round in rounds.values()]

    def _end_round_of(self, name: str, waiter: W) -> _Round[W] | None:
        is_waiting = name in self._rounds and waiter in self._rounds[name].arrived
        return self._rounds.pop(name) if is_waiting else None

    def _break(self, name: str, round: _Round[W], why: str, now: float, *gone: str) -> Verdict[W]:
        error = AbortedError(f"barrier {name!r} failed, since {why}; {round.progress()}")
        told = [*round.arrived.values(), *gone]
        self._broken[name] = _Broken(error, told, round.size, now + LATECOMER_SECONDS)
        if len(self._broken) > _MOST_BROKEN:
            del self._broken[next(iter(self._broken))]
        return Verdict(list(round.arrived), error)

    def _tell_latecomer(self, name: str, party: str, now: float) -> Error | None:
        """A party that comes back is trying again, and so begins a new round for everyone."""
        broken = self._broken.pop(name, None)
        if broken is None or now >= broken.until or party in broken.told:
            return None
        broken.told.append(party)
        if len(broken.told) < broken.size:
            self._broken[name] = broken
        return broken.error


def _check_arrival(name: str, round: _Round[W], parties: Parties, party: str) -> None:
    if parties != round.parties:
        raise InvalidArgumentError(
            f"barrier {name!r} is waiting with parties={round.parties!r:.200}, "
            f"and not {parties!r:.200}"
        )
    if isinstance(parties, int) or party in round.missing:
        return
    if party in parties:
        raise AlreadyExistsError(f"{party} is waiting at barrier {name!r} already")
    raise InvalidArgumentError(
        f"{party} is not among the parties of barrier {name!r}, {listed(parties)}; pass party="
    )
