"""All the rules, applied to one history."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from scripts.faults.history import History, Violation
from scripts.faults.rules.answers import check_answers
from scripts.faults.rules.contents import check_contents
from scripts.faults.rules.duplicates import check_duplicates
from scripts.faults.rules.evidence import Evidence
from scripts.faults.rules.leases import check_leases
from scripts.faults.rules.loss import check_loss
from scripts.faults.rules.order import check_order

Rule = Callable[[Evidence], Iterable[Violation]]

ITEM_RULES = (check_contents, check_duplicates, check_leases, check_order, check_loss)


class Verdict(NamedTuple):
    violations: list[Violation]
    excused: Counter[str]
    items: Counter[str]
    """How many different items came out of each queue."""


def judge(history: History, rules: Iterable[Rule] = (*ITEM_RULES, check_answers)) -> Verdict:
    """The history must end with every queue drained."""
    evidence = Evidence(history)
    violations = [violation for rule in rules for violation in rule(evidence)]
    items = Counter(
        queue
        for deliveries in evidence.deliveries.values()
        for queue in {delivery.call.queue for delivery in deliveries}
    )
    return Verdict(violations, evidence.excused, items)
