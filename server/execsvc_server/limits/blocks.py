"""Memory for many small things, charged a block at a time."""

from execsvc_server.memory.budget import Budget, Charge

_BLOCK = 256


class BlockCharges:
    """The first block is free, so that ordinary use costs nothing."""

    __slots__ = ("_charges", "_each_bytes", "_what", "covered")

    def __init__(self, each_bytes: int, what: str) -> None:
        self.covered = _BLOCK
        self._each_bytes = each_bytes
        self._what = what
        self._charges: list[Charge] = []

    @property
    def nbytes(self) -> int:
        return (self.covered - _BLOCK) * self._each_bytes

    def grow_to(self, count: int, budget: Budget) -> None:
        while self.covered < count:
            self._charges.append(Charge(budget, _BLOCK * self._each_bytes, self._what))
            self.covered += _BLOCK

    def shrink_to(self, count: int) -> None:
        while self._charges and self.covered - _BLOCK >= count:
            del self._charges[-1]
            self.covered -= _BLOCK
