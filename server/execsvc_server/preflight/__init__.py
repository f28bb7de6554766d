"""Finds what would stop a daemon from starting, without binding, locking or writing anything."""

from execsvc_server.preflight.addresses import examine_addresses, examine_certificates
from execsvc_server.preflight.cluster import examine_cluster
from execsvc_server.preflight.findings import Findings
from execsvc_server.preflight.functions import examine_functions
from execsvc_server.preflight.limits import examine_limits
from execsvc_server.preflight.models import examine_models
from execsvc_server.preflight.queues import examine_data_dir, examine_pipes, examine_queues
from execsvc_server.preflight.roots import examine_roots
from execsvc_server.settings import Settings


def examine(settings: Settings) -> Findings:
    findings = Findings(settings)
    examine_addresses(settings, findings)
    examine_certificates(settings, findings)
    examine_cluster(settings, findings)
    examine_limits(settings, findings)
    models = examine_models(settings, findings)
    examine_data_dir(settings, findings)
    examine_roots(settings, findings)
    examine_queues(settings, findings)
    examine_pipes(settings, models, findings)
    examine_functions(settings, findings)
    return findings
