"""All of a cluster's rules, applied to one history, and the totals of a run."""

from dataclasses import replace

from scripts.faults.cluster.layout import DAEMONS, LEADER, PIPED
from scripts.faults.cluster.rules.answers import check_answers
from scripts.faults.cluster.rules.barriers import check_barriers
from scripts.faults.cluster.rules.keys import check_keys
from scripts.faults.cluster.rules.sends import check_sends
from scripts.faults.cluster.rules.views import check_views
from scripts.faults.history import DAEMON, Fault, History
from scripts.faults.report import Totals
from scripts.faults.rules import verdict

_RULES = (check_keys, check_barriers, check_sends, check_views, check_answers)
_OPERATIONS = ("kv.set", "kv.get", "kv.list", "barrier", "view", "send", "recv", "use handle")


def judge(history: History) -> verdict.Verdict:
    piped = verdict.judge(_as_one_queue(history), verdict.ITEM_RULES)
    piped.violations.extend(violation for rule in _RULES for violation in rule(history))
    return piped


def _as_one_queue(history: History) -> History:
    """Two durable queues with a pipe between them promise all that one does, whichever dies."""
    calls = [call for call in history.calls if call.queue == PIPED]
    homes = {call.worker.partition("@")[2] for call in calls}
    faults = [
        Fault(fault.kind.replace("down", "kill"), DAEMON, fault.start, fault.end)
        if fault.target in homes
        else fault
        for fault in history.faults
    ]
    return replace(history, calls=calls, faults=faults)


class ClusterTotals(Totals):
    def __init__(self) -> None:
        super().__init__(_OPERATIONS)

    def victim(self, fault: Fault) -> str:
        if fault.target in DAEMONS:
            return "leader" if fault.target == LEADER else "worker"
        return "client" if ":" in fault.target else "link"
