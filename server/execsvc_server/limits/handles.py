"""Counts a connection's handles, at the cost of one comparison for each node."""

from collections.abc import Sized

from execsvc.errors import Error
from execsvc_server.memory.budget import Budget, Charge

_BLOCK = 256


class HandleRoom:
    """Room is taken a block at a time, and what lies unused is taken back when it runs short."""

    def __init__(self, handles: Sized, budget: Budget, holders: "set[HandleRoom]") -> None:
        """`holders` are all of the daemon's that have taken room."""
        self.size = 0
        """The connection may have this many handles without asking."""
        self._handles = handles
        self._budget = budget
        self._holders = holders
        self._charge: Charge | None = None
        self._refusal: Error | None = None
        self._refused = range(0)

    def make_room(self, ids: range) -> None:
        needed = len(self._handles) + len(ids)
        if self._budget.has_room(needed + _BLOCK - self.size):
            self._resize(needed + _BLOCK)
            return
        self._resize(len(self._handles))
        if needed <= self._budget.limit and not self._budget.has_room(len(ids)):
            for holder in self._holders:
                holder._resize(len(holder._handles))
        if not self._budget.has_room(len(ids)):
            raise self._budget.refusal(len(ids), "a new handle")
        self._resize(needed)

    def note_refused(self, ids: range, error: Error) -> None:
        """They get no place in the table, or refused handles would grow without limit."""
        known = self._refused or ids
        self._refusal = error
        self._refused = range(min(known.start, ids.start), max(known.stop, ids.stop))

    def why_missing(self, handle: int) -> Error | None:
        return self._refusal if handle in self._refused else None

    def release(self) -> None:
        self.size, self._charge = 0, None
        self._holders.discard(self)

    def _resize(self, size: int) -> None:
        self._charge = None
        self._charge, self.size = Charge(self._budget, size, "a new handle"), size
        self._holders.add(self)
