"""The totals of a run, whether they prove anything, and how violations are shown."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from scripts.faults.history import (
    ACKS,
    DAEMON,
    DEQUEUES,
    ENQUEUES,
    LEASES,
    OK,
    PUTS,
    Call,
    Fault,
    History,
    Violation,
)
from scripts.faults.rules.verdict import Verdict

_OPERATIONS = ENQUEUES | PUTS | DEQUEUES | LEASES | ACKS | {"nack", "extend"}
# Even on an overloaded machine, the quietest queue moves about an item for each fault.
_FAULTS_PER_ITEM = 5
_SHOWN_PER_RULE = 3
_NEAR_SECONDS = 0.5


class Totals:
    def __init__(self, operations: Collection[str] = _OPERATIONS) -> None:
        self._faults: Counter[str] = Counter()
        self._operations = Counter(dict.fromkeys(operations, 0))
        self._failures: Counter[str] = Counter()
        self._items: Counter[str] = Counter()
        self._excused: Counter[str] = Counter()
        self._least_items: dict[str, int] = {}

    def add(self, history: History, verdict: Verdict) -> None:
        for fault in history.faults:
            self._faults[f"{fault.kind} {self.victim(fault)}"] += 1
        for call in history.calls:
            if call.op in self._operations and call.outcome == OK:
                self._operations[call.op] += 1
            elif call.op in self._operations:
                self._failures[call.outcome.removesuffix("Error")] += 1
        self._items.update(verdict.items)
        self._excused.update(verdict.excused)
        for name, queue in history.queues.items():
            share = 0 if queue.dead_letters_of else self._faults.total() // _FAULTS_PER_ITEM
            self._least_items[name] = 1 + share

    def victim(self, fault: Fault) -> str:
        return "daemon" if fault.target == DAEMON else "client"

    def idleness(self) -> list[str]:
        """The reasons why a pass would prove nothing."""
        reasons = [f"no {op} succeeded" for op, count in self._operations.items() if not count]
        for name, least in self._least_items.items():
            if self._items[name] < least:
                reasons.append(f"{name} delivered {self._items[name]} items, of {least} needed")
        return sorted(reasons)

    def summary(self) -> str:
        rows = {
            "faults": self._faults,
            "operations": self._operations,
            "failed calls": self._failures,
            "items": self._items,
            "excused": self._excused,
        }
        return "\n".join(_row(title, counts) for title, counts in rows.items())


def _row(title: str, counts: Counter[str]) -> str:
    parts = "; ".join(
        f"{name} {count:,}".replace(" ", "\0") for name, count in counts.most_common()
    )
    head = f"{title:<13}{counts.total():>9,}  "
    lines = textwrap.wrap(
        parts, 100, initial_indent=head, subsequent_indent=" " * len(head), break_on_hyphens=False
    )
    return "\n".join(lines or [head.rstrip()]).replace("\0", " ")


def describe(violations: Sequence[Violation], history: History) -> Iterator[str]:
    for rule, count in Counter(violation.rule for violation in violations).items():
        yield f"VIOLATION {rule}: {count:,} found"
        for violation in [each for each in violations if each.rule == rule][:_SHOWN_PER_RULE]:
            yield f"  {violation.what}"
            yield from (f"    {record}" for record in _with_faults(violation, history))


def _with_faults(violation: Violation, history: History) -> list[Call | Fault]:
    records: list[Call | Fault] = list({id(call): call for call in violation.records}.values())
    for fault in history.faults:
        if any(_is_near(fault, call) for call in violation.records):
            records.append(fault)
    return sorted(records, key=lambda record: record.start)


def _is_near(fault: Fault, call: Call) -> bool:
    # A worker's name is its queue's, a colon and its role. Other targets touch every queue.
    same_queue = ":" not in fault.target or fault.target.startswith(f"{call.queue}:")
    return same_queue and max(fault.start - call.end, call.start - fault.end) < _NEAR_SECONDS
