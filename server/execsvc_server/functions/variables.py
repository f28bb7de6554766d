"""Variables: named arrays that never change, but are replaced. Any thread may use the table."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from execsvc.errors import AlreadyExistsError, CancelledError, InvalidArgumentError, NotFoundError
from execsvc.graph.definition import Update
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.ops.variables import check_update
from execsvc_server.functions.callers import Committer
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge

# A training step comes this way for each weight, and these run no Python.
_TYPE_OF = attrgetter("dtype", "shape")
_VARIABLE_OF, _ADDS = attrgetter("variable"), attrgetter("adds")


class Held(NamedTuple):
    array: np.ndarray[Any, Any]
    owner: object
    """The slot or charge that it lives on."""

    @property
    def type(self) -> ArrayType:
        return ArrayType(self.array.dtype, self.array.shape)


class VariableTable:
    def __init__(self) -> None:
        self.by_name: dict[str, Held] = {}
        self._charges: dict[str, Charge] = {}
        self._turns: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()
        """Held only to swap references and for the smallest sums, so the loop may take it."""

    def open(self, name: str, initial: Any, owner: object, share: Budget) -> ArrayType:
        """Create it unless it exists. A new one counts against the `share` of queues."""
        if not isinstance(initial, np.ndarray | np.generic):
            raise InvalidArgumentError(f"a variable holds an array, not a {type(initial).__name__}")
        offered = Held(np.asarray(initial), owner)
        if name not in self.by_name:
            self._charges[name] = Charge(share, 1, f"variable {name!r}")
            self._turns[name] = threading.Lock()
            self.by_name[name] = offered
        elif (held := self.by_name[name].type) != offered.type:
            raise AlreadyExistsError(f"variable {name!r} holds {held}, and not {offered.type}")
        return offered.type

    def find(self, name: str) -> Held:
        if (held := self.by_name.get(name)) is None:
            raise NotFoundError(
                f"there is no variable named {name!r:.300}; svc.variable(name, initial) creates it"
            )
        return held

    def delete(self, name: str) -> None:
        with self._lock:
            self.by_name.pop(name, None)
        self._charges.pop(name, None)
        self._turns.pop(name, None)

    def read(self, names: Sequence[str], types: Sequence[ArrayType]) -> list[Held]:
        """Return them as they all were at one instant."""
        with self._lock:
            found = list(map(self.find, names))
        for name, held, expected in zip(names, found, types, strict=True):
            if _TYPE_OF(held.array) != expected:
                raise NotFoundError(
                    f"variable {name!r} of {expected} is gone: it holds {held.type}"
                )
        return found

    def update(
        self,
        updates: Sequence[Update],
        values: Sequence[Held],
        budget: Budget,
        caller: Committer,
    ) -> None:
        """Apply all or none."""
        if not any(map(_ADDS, updates)):
            self._assign(updates, values, caller)
            return
        given = {name: (adds, value) for (name, adds), value in zip(updates, values, strict=True)}
        slow = sorted(name for name, adds in updates if adds and not self.is_cheap_to_add(name))

        def updated(name: str, old: Held) -> Held:
            return _updated(name, old, *given[name], budget)

        with self._turn_to_add(slow):
            while not caller.over:
                # Long sums are made outside the lock, and again if an assignment came between.
                before = {name: self.find(name) for name in slow}
                after = {name: updated(name, old) for name, old in before.items()}
                with self._lock:
                    if all(self.find(name) is old for name, old in before.items()):
                        quick = [name for name in given if name not in before]
                        after |= {name: updated(name, self.find(name)) for name in quick}
                        caller.commit()
                        self.by_name.update(after)
                        return
                del after
        raise CancelledError("the update was cancelled")

    def is_cheap_to_add(self, name: str) -> bool:
        kind = self.find(name).type
        return plan("add", (kind, kind), b"").cheap

    def stats(self, names: Sequence[str]) -> dict[str, Any]:
        found = {name: held for name in names if (held := self.by_name.get(name)) is not None}
        return {
            name: {"dtype": str(array.dtype), "shape": array.shape, "bytes": array.nbytes}
            for name, (array, _) in found.items()
        }

    def _assign(self, updates: Sequence[Update], values: Sequence[Held], caller: Committer) -> None:
        after = dict(zip(map(_VARIABLE_OF, updates), values, strict=True))
        with self._lock:
            for name, value in after.items():
                if _TYPE_OF((old := self.find(name)).array) != _TYPE_OF(value.array):
                    check_update(name, old.type, value.type)
            caller.commit()
            self.by_name.update(after)

    @contextlib.contextmanager
    def _turn_to_add(self, names: Sequence[str]) -> Iterator[None]:
        """Threads take turns, so that none makes a sum in vain. The names must be sorted."""
        with contextlib.ExitStack() as turns:
            for name in names:
                if (turn := self._turns.get(name)) is not None:
                    turns.enter_context(turn)
            yield


def _updated(name: str, old: Held, adds: bool, given: Held, budget: Budget) -> Held:
    check_update(name, old.type, given.type)
    if not adds:
        return given
    planned = plan("add", (old.type, old.type), b"")
    check_update(name, old.type, planned.outputs[0])
    charge = Charge(budget, planned.nbytes, f"updating variable {name!r}")
    return Held(run_kernel(np, planned, (old.array, given.array))[0], charge)
