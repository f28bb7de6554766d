"""Counts what is in use against a limit: bytes of memory above all, but streams and queues too."""

from collections import Counter
from typing import NamedTuple, Self

from execsvc.errors import ResourceExhaustedError


class OverBudget(ResourceExhaustedError):
    """A limit is reached for now, which says nothing of the request."""


class Resource(NamedTuple):
    name: str
    """Its settings are max_NAME for the daemon, and max_client_NAME for each client."""
    advice: str
    in_bytes: bool = False


MEMORY = Resource("memory", "free handles, drain queues", in_bytes=True)


class Budget:
    __slots__ = ("limit", "peak", "refusals", "resource", "used", "whole")

    def __init__(self, limit: int, resource: Resource = MEMORY) -> None:
        self.limit = limit
        self.resource = resource
        self.used = self.peak = 0
        self.refusals: Counter[str] | None = None
        """Where the daemon counts them, by setting."""
        self.whole: Budget | None = None
        """The daemon's budget, if this is one client's share of it."""

    def share(self, limit: int) -> "Budget":
        share = Budget(limit, self.resource)
        share.whole = self
        return share

    def has_room(self, amount: int) -> bool:
        whole = self.whole or self
        return self.used + amount <= self.limit and whole.used + amount <= whole.limit

    def refusal(self, amount: int, what: str) -> OverBudget:
        name, advice, in_bytes = self.resource
        whole = self.whole or self
        if self is whole or whole.used + amount > whole.limit:
            setting, way_out = f"max_{name}", ""
            state = f"{whole.used} of the daemon's {setting} of {whole.limit} are in use"
        else:
            setting, way_out = f"max_client_{name}", f" (by default three quarters of max_{name})"
            state = f"this client uses {self.used} of its {setting} of {self.limit}"
        if whole.refusals is not None:
            whole.refusals[setting] += 1
        need = f"needs {amount} bytes, but" if in_bytes else "is refused:"
        return OverBudget(f"{what} {need} {state}; {advice} or raise {setting}{way_out}")


class Charge:
    """Part of a budget, taken for as long as anything refers to this object.

    Tying the count to references means that no error path can forget to give it back.
    """

    __slots__ = ("_amount", "_budget")

    def __init__(self, budget: Budget, amount: int, what: str) -> None:
        self._budget = budget
        self._amount = 0
        whole = budget.whole or budget
        if budget.used + amount > budget.limit or whole.used + amount > whole.limit:
            raise budget.refusal(amount, what)
        self._amount = amount
        whole.used += amount
        if budget is not whole:
            budget.used += amount
        if whole.used > whole.peak:
            whole.peak = whole.used

    @classmethod
    def regardless(cls, whole: Budget, amount: int) -> Self:
        """For what must exist whatever the limit says, such as a queue that is on disk."""
        charge = cls.__new__(cls)
        charge._budget, charge._amount = whole, amount
        whole.used += amount
        return charge

    def __del__(self) -> None:
        budget = self._budget
        budget.used -= self._amount
        if budget.whole is not None:
            budget.whole.used -= self._amount
