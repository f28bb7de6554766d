"""Variables: named arrays that never change, but are replaced. Any thread may use the table."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from execsvc.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from execsvc.graph.definition import Update
from execsvc.graph.graph import operand_of
from execsvc.items.arraytype import ArrayType
from execsvc.ops.plan import plan
from execsvc.ops.variables import check_update
from execsvc_server.kernels.run import run_kernel
from execsvc_server.memory.budget import Budget, Charge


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
        self._lock = threading.Lock()
        """Held only to swap references, so the loop may take it."""

    def open(self, name: str, initial: Any, owner: object, share: Budget) -> ArrayType:
        """Create it unless it exists. A new one counts against the `share` of queues."""
        if not isinstance(initial, np.ndarray | np.generic):
            raise InvalidArgumentError(f"a variable holds an array, not a {type(initial).__name__}")
        offered = Held(np.asarray(initial), owner)
        if name not in self.by_name:
            self._charges[name] = Charge(share, 1, f"variable {name!r}")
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

    def read(self, names: Sequence[str], types: Sequence[ArrayType]) -> list[Held]:
        """Return them as they all were at one instant."""
        with self._lock:
            found = [self.find(name) for name in names]
        for name, held, expected in zip(names, found, types, strict=True):
            if held.type != expected:
                raise NotFoundError(
                    f"variable {name!r} of {expected} is gone: it holds {held.type}"
                )
        return found

    def update(self, updates: Sequence[Update], values: Sequence[Held], budget: Budget) -> None:
        """Apply all or none. Sums are made outside the lock, and again if a variable moved."""
        while True:
            before = [self.find(update.variable) for update in updates]
            after = [_updated(*each, budget) for each in zip(updates, before, values, strict=True)]
            with self._lock:
                if all(map(self._still_fits, updates, before)):
                    self.by_name.update(
                        zip((each.variable for each in updates), after, strict=True)
                    )
                    return

    def stats(self, names: Sequence[str]) -> dict[str, Any]:
        found = {name: held for name in names if (held := self.by_name.get(name)) is not None}
        return {
            name: {"dtype": str(array.dtype), "shape": array.shape, "bytes": array.nbytes}
            for name, (array, _) in found.items()
        }

    def _still_fits(self, update: Update, seen: Held) -> bool:
        held = self.find(update.variable)
        return held is seen or (not update.adds and held.type == seen.type)


def _updated(update: Update, old: Held, given: Held, budget: Budget) -> Held:
    check_update(update.variable, old.type, operand_of(given.array))
    if not update.adds:
        return given
    planned = plan("add", (old.type, old.type), b"")
    check_update(update.variable, old.type, planned.outputs[0])
    charge = Charge(budget, planned.nbytes, f"updating variable {update.variable!r}")
    return Held(run_kernel(np, planned, (old.array, given.array))[0], charge)
