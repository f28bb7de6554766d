"""Runs a function of the library on a pipe's items: one at a time, in order, on a thread."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from execsvc.errors import (
    Error,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from execsvc_server.functions.callers import Errand
from execsvc_server.functions.items import item_of, match
from execsvc_server.functions.library import Entry
from execsvc_server.functions.variables import Held
from execsvc_server.memory.budget import OverBudget
from execsvc_server.pipes.route import Route
from execsvc_server.pipes.stages import SHARE_OF_MEMORY, Reply, Result
from execsvc_server.runtime.jobs import as_error

if TYPE_CHECKING:
    from execsvc_server.daemon import Daemon

_ITEMS_IN_FLIGHT = 96
# A thread comes back after this long, so that results do not wait for the items behind them.
_SECONDS_PER_RUN = 0.002
_PASSING = (UnavailableError, OverBudget)


class _Task(NamedTuple):
    item: Any
    reply: Reply


class FunctionStage:
    def __init__(self, daemon: "Daemon", route: Route) -> None:
        self._daemon = daemon
        self._route = route
        assert route.through is not None
        self._name = route.through
        self._errand = Errand()
        self._waiting: deque[_Task] = deque()
        self._busy = False

    def prepare(self) -> int:
        """Each item in flight may hold a result while the sink is full."""
        share = self._daemon.budget.limit // SHARE_OF_MEMORY
        sizes = (each.result_bytes for each in self._entries())
        largest = max(share if size is None else size for size in sizes)
        return max(1, min(_ITEMS_IN_FLIGHT, share // max(1, largest)))

    def submit(self, item: Any, reply: Reply) -> Callable[[], None]:
        self._waiting.append(_Task(item, reply))
        if not self._busy:
            self._busy = True
            self._daemon.reactor.soon(self._start_run)
        return self._abandon_all

    def _abandon_all(self) -> None:
        self._errand.over = True
        self._waiting.clear()

    def _entries(self) -> list[Entry]:
        """Of two that fit an item, the one that takes more of its fields comes first."""
        entries = self._daemon.functions.library.find(self._name)
        return sorted(entries, key=lambda each: -len(each.argument_types))

    def _start_run(self) -> None:
        self._busy = bool(self._waiting)
        if self._busy:
            items, outcomes = [task.item for task in self._waiting], list[Result | Error]()
            self._daemon.reactor.in_thread(
                lambda: self._work_through(items, outcomes), lambda: self._end_run(outcomes)
            )

    def _work_through(self, items: Sequence[Any], outcomes: list[Result | Error]) -> None:
        until = time.monotonic() + _SECONDS_PER_RUN
        try:
            entries = self._entries()
            for item in items:
                outcomes.append(self._apply(entries, item))
                if self._errand.over or time.monotonic() > until:
                    return
        except NotFoundError as error:  # The function or a variable.
            outcomes.append(UnavailableError(str(error)))
        except Exception as failure:
            outcomes.append(as_error(failure))

    def _end_run(self, outcomes: list[Result | Error]) -> None:
        if self._errand.over:
            return
        if isinstance(last := outcomes[-1], _PASSING):
            # All behind it come again too, so that variables see the items in their order.
            outcomes += [last] * (len(self._waiting) - len(outcomes))
        for outcome in outcomes:
            self._waiting.popleft().reply(outcome)
        if isinstance(last, Error) and not isinstance(last, _PASSING):
            self._errand.over = self._route.errors is None  # The pipe is about to stop.
        outcomes.clear()
        if not self._errand.over:
            self._start_run()

    def _apply(self, entries: Sequence[Entry], item: Any) -> Result:
        entry, arrays = match(entries, item)
        results = entry.definition.results
        kept = _kept(item, self._route.keep, results)
        held = self._call(entry, arrays)

        def result() -> Any:
            made = item_of(results, (each.array for each in held))
            return made | kept if kept else made

        return result

    def _call(self, entry: Entry, arrays: Sequence[Any]) -> list[Held]:
        budget = self._daemon.budget
        try:
            return self._daemon.functions.call(entry, arrays, self._errand, budget)
        except OverBudget as error:
            if error.needed + sum(each.nbytes for each in arrays) <= budget.limit:
                raise
            raise ResourceExhaustedError(
                f"function {entry.label!r} needs {error.needed} bytes beside this item, which can "
                f"never fit in the daemon's max_memory of {budget.limit}"
            ) from None


def _kept(item: Any, keep: Sequence[str], results: Sequence[Any]) -> dict[str, Any]:
    for name in keep:
        if not isinstance(item, dict) or name not in item:
            has = list(item) if isinstance(item, dict) else "no fields"
            raise InvalidArgumentError(f"keep names {name!r}, but the item has {has!s:.200}")
        if results[0] != "dict":
            raise InvalidArgumentError("keep adds fields, so the function must return a dict")
        if name in results[1]:
            raise InvalidArgumentError(f"keep names {name!r}, which is also an output")
    return {name: item[name] for name in keep}
