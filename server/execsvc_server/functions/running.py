"""One call of a function: read its variables, run its program, and apply its updates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from execsvc.errors import CancelledError, InvalidArgumentError
from execsvc.graph.definition import describe_signature
from execsvc.ops.plan import plan
from execsvc_server.functions.compiling import Compiler
from execsvc_server.functions.library import Entry, Library
from execsvc_server.functions.program import Caller
from execsvc_server.functions.variables import Held, VariableTable
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.settings import Settings


class Functions:
    """The daemon's functions and variables."""

    def __init__(self, settings: Settings) -> None:
        self.compiler = Compiler(settings)
        self.library = Library(self.compiler)
        self.variables = VariableTable()

    def is_cheap(self, entry: Entry) -> bool:
        compiled = entry.compiled
        if compiled is None or not compiled.program.cheap:
            return False
        return all(
            map(self.is_cheap_to_add, (name for name, adds in entry.definition.updates if adds))
        )

    def is_cheap_to_add(self, variable: str) -> bool:
        kind = self.variables.find(variable).type
        return plan("add", (kind, kind), b"").cheap

    def call(
        self, entry: Entry, arrays: Sequence[Any], caller: Caller, budget: Budget
    ) -> list[Held]:
        """Return the results. `arrays` must be of the entry's `argument_types`."""
        definition = entry.definition
        compiled = self.library.program_for(entry, budget)
        entry.calls += 1
        what = f"function {entry.label!r}"
        room = Charge(budget, compiled.program.peak_bytes, what)
        if definition.reads:
            read = self.variables.read(definition.reads, entry.feed_types[len(arrays) :])
            arrays = [*arrays, *(held.array for held in read)]
        fetched = list(map(np.asarray, compiled.program.run(arrays, caller, budget)))
        del room
        results = [Held(array, Charge(budget, array.nbytes, what)) for array in fetched]
        if definition.updates:
            if caller.over:
                raise CancelledError("the function was cancelled")
            count = definition.result_count
            self.variables.update(definition.updates, results[count:], budget)
            del results[count:]
        return results


def mismatch(entry: Entry, operands: Sequence[object]) -> InvalidArgumentError:
    given = ", ".join(map(str, operands))
    return InvalidArgumentError(
        f"function {entry.label!r} was traced for "
        f"{describe_signature(entry.definition.signature):.500}, and not for ({given:.500})"
    )
