"""Counts what is in use against a limit: bytes of memory above all, but streams and queues too."""

from collections import Counter
from typing import NamedTuple, Self

from execsvc.errors import ResourceExhaustedError


class OverBudget(ResourceExhaustedError):
    """A limit is reached for now, which says nothing of the request."""

    needed = 0


class Resource(NamedTuple):
    name: str
    """Its settings are max_NAME for the daemon, and max_client_NAME for each client."""
    advice: str
    in_bytes: bool = False


MEMORY = Resource("memory", "free handles, drain queues", in_bytes=True)


class Budget:
    __slots__ = ("is_pool", "limit", "peak", "refusals", "resource", "used", "whole")

    def __init__(self, limit: int, resource: Resource = MEMORY) -> None:
        self.limit = limit
        self.resource = resource
        self.used = self.peak = 0
        self.refusals: Counter[str] | None = None
        """Where the daemon counts them, by setting."""
        self.whole: Budget | None = None
        """The budget that this is a share of."""
        self.is_pool = False
        """Set on the share that all clients of inference have together."""

    def share(self, limit: int) -> "Budget":
        share = Budget(limit, self.resource)
        share.whole, share.refusals = self, self.refusals
        return share

    def has_room(self, amount: int) -> bool:
        whole = self.whole
        return self.used + amount <= self.limit and (whole is None or whole.has_room(amount))

    def refusal(self, amount: int, what: str) -> OverBudget:
        """Name the widest limit that is in the way."""
        if self.whole is not None and not self.whole.has_room(amount):
            return self.whole.refusal(amount, what)
        return self.own_refusal(amount, what)

    def own_refusal(self, amount: int, what: str) -> OverBudget:
        name, advice, in_bytes = self.resource
        setting, way_out = f"max_{name}", ""
        if self.whole is None:
            state = f"{self.used} of the daemon's {setting} of {self.limit} are in use"
        elif self.is_pool:
            state = f"the clients of inference use {self.used} of their {self.limit} of {setting}"
        else:
            setting, way_out = f"max_client_{name}", f" (by default three quarters of max_{name})"
            state = f"this client uses {self.used} of its {setting} of {self.limit}"
        if self.refusals is not None:
            self.refusals[setting] += 1
        need = f"needs {amount} bytes, but" if in_bytes else "is refused:"
        error = OverBudget(f"{what} {need} {state}; {advice} or raise {setting}{way_out}")
        error.needed = amount
        return error


class Charge:
    """Part of a budget, taken for as long as anything refers to this object.

    Tying the count to references means that no error path can forget to give it back.
    """

    __slots__ = ("_amount", "_budget")

    def __init__(self, budget: Budget, amount: int, what: str) -> None:
        self._budget = budget
        self._amount = 0
        each: Budget | None = budget
        while each is not None:
            if each.used + amount > each.limit:
                raise budget.refusal(amount, what)
            each = each.whole
        self._amount = amount
        while budget.whole is not None:
            budget.used += amount
            budget = budget.whole
        budget.used += amount
        if budget.used > budget.peak:
            budget.peak = budget.used

    @classmethod
    def regardless(cls, whole: Budget, amount: int) -> Self:
        """For what must exist whatever the daemon's limit says, such as a queue that is on disk."""
        charge = cls.__new__(cls)
        charge._budget, charge._amount = whole, amount
        whole.used += amount
        return charge

    def __del__(self) -> None:
        each: Budget | None = self._budget
        while each is not None:
            each.used -= self._amount
            each = each.whole


class ShareCharge:
    """Like a `Charge`, but on a client's share alone, for what the whole has counted already."""

    __slots__ = ("_amount", "_share")

    def __init__(self, share: Budget, amount: int, what: str) -> None:
        self._share, self._amount = share, 0
        if share.used + amount > share.limit:
            raise share.own_refusal(amount, what)
        self._amount = amount
        share.used += amount

    def __del__(self) -> None:
        self._share.used -= self._amount
