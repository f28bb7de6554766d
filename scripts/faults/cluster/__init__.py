"""The fault checker for a cluster: a leader and two workers, whose links go through the proxy."""

from scripts.faults.cluster.plan import faults_in, plan_rounds
from scripts.faults.cluster.rounds import play
from scripts.faults.cluster.verdict import ClusterTotals as Totals
from scripts.faults.cluster.verdict import judge

__all__ = ["Totals", "faults_in", "judge", "plan_rounds", "play"]
