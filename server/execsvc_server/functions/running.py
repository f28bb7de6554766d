"""What the fronts ask of functions: to check a definition, and to make one call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from execsvc.checks import check_name
from execsvc.errors import InvalidArgumentError
from execsvc.graph.options import Options
from execsvc.graph.packing import from_item
from execsvc_server.functions.callers import Committer
from execsvc_server.functions.compiling import Compiler
from execsvc_server.functions.library import Compiled, Entry, Library, Packed
from execsvc_server.functions.variables import Held, VariableTable
from execsvc_server.memory.budget import Budget, Charge
from execsvc_server.settings import Settings

# What Python spends on a definition and its program, for each byte that it takes on the wire.
_BYTES_PER_PACKED_BYTE = 64
_MOST_CHEAP_UPDATES = 32
# Each argument, read or result takes a few microseconds, outside the program.
_MOST_CHEAP_ARRAYS = 256


class Functions:
    """The daemon's functions and variables."""

    def __init__(
        self, settings: Settings, threads_are_idle: Callable[[], bool] = lambda: False
    ) -> None:
        self.compiler = Compiler(settings)
        self.library = Library(self.compiler)
        self.variables = VariableTable()
        self._threads_are_idle = threads_are_idle

    def cheap_program(self, entry: Entry) -> Compiled | None:
        """Return its program, if a call of that may run on the loop."""
        compiled, updates = entry.compiled, entry.definition.updates
        if compiled is None or not compiled.program.cheap or len(updates) > _MOST_CHEAP_UPDATES:
            return None
        if entry.arrays_passed > _MOST_CHEAP_ARRAYS:
            return None
        # It could wait for XLA's threads, behind a large call. Only the loop starts such a call.
        if compiled.facts["jit"] and not self._threads_are_idle():
            return None
        if updates and not all(
            self.variables.is_cheap_to_add(name) for name, adds in updates if adds
        ):
            return None
        return compiled

    def entry_of(self, item: Any, facts: Mapping[str, Any], keeps: object, budget: Budget) -> Entry:
        """Check a definition that nobody vouches for. `keeps` is what its constants live on."""
        if type(item) is not tuple or len(item) != 2 or type(item[0]) is not bytes:
            raise InvalidArgumentError("malformed function: expected (description, constants)")
        if type(id := facts.get("id", 0)) is not int:
            raise InvalidArgumentError("a function's id is an integer")
        label = check_name("function", facts.get("label") or facts.get("name") or "function")
        options = Options.checked(facts.get("jit"), facts.get("optimizers"))
        charge = Charge(budget, _BYTES_PER_PACKED_BYTE * len(item[0]), f"function {label!r}")
        definition, constants = from_item(item), list(map(np.asarray, item[1]))
        packed = Packed((item[0], constants), len(item[0]) + sum(each.nbytes for each in constants))
        entry = Entry(label, id, definition, packed, options, (charge, keeps))
        self.compiler.check(entry)
        return entry

    def call(
        self,
        entry: Entry,
        arrays: Sequence[Any],
        caller: Committer,
        budget: Budget,
        cheap: Compiled | None = None,
    ) -> list[Held]:
        """Return the results. `arrays` must be of the entry's `argument_types`."""
        definition = entry.definition
        compiled = self.library.program_for(entry, budget, cheap)
        entry.calls += 1
        what = f"function {entry.label!r}"
        room = Charge(budget, compiled.program.peak_bytes, what)
        if definition.reads:
            read = self.variables.read(definition.reads, entry.feed_types[len(arrays) :])
            arrays = [*arrays, *[held.array for held in read]]
        fetched = list(map(np.asarray, compiled.program.run(arrays, caller, budget)))
        del room
        results = [Held(array, Charge(budget, array.nbytes, what)) for array in fetched]
        if definition.updates:
            count = definition.result_count
            self.variables.update(definition.updates, results[count:], budget, caller)
            del results[count:]
        return results


def mismatch(entry: Entry, operands: Sequence[object]) -> InvalidArgumentError:
    given = ", ".join(map(str, operands))
    return InvalidArgumentError(
        f"function {entry.label!r} was traced for "
        f"{entry.signature_text:.500}, and not for ({given:.500})"
    )
