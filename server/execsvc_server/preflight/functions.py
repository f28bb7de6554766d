"""Checks the settings for functions. That imports the plugins which they name."""

from execsvc_server.preflight.findings import Findings
from execsvc_server.settings import Settings


def examine_functions(settings: Settings, findings: Findings) -> None:
    if not (settings.jit or settings.optimizer or settings.plugin):
        return
    from execsvc_server.functions.plugins import Plugins
    from execsvc_server.functions.requirements import SETTING_CHECKS

    for name, check in SETTING_CHECKS.items():
        with findings.about(name):
            check(settings)
    findings.warnings += Plugins(settings.plugin).load_failures()
