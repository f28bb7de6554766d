"""Warns of limits that can never be reached, and so protect nothing."""

from execsvc_server.preflight.findings import Findings
from execsvc_server.settings import Settings
from execsvc_server.settings.declarations import OPTIONS
from execsvc_server.settings.machine import usable_memory
from execsvc_server.text import format_size


def examine_limits(settings: Settings, findings: Findings) -> None:
    def shown(name: str) -> str:
        value = getattr(settings, name)
        return f"{name} ({format_size(value) if OPTIONS[name].metavar == 'SIZE' else value})"

    for share in (name for name in OPTIONS if name.startswith("max_client_")):
        whole = share.replace("client_", "")
        if whole in OPTIONS and getattr(settings, share) > getattr(settings, whole):
            findings.warnings.append(
                f"{shown(share)} is above {shown(whole)}, so one client can take it all"
            )
    machine = usable_memory()
    for name in ("max_memory", "max_shared_memory"):
        if getattr(settings, name) > machine:
            findings.warnings.append(
                f"{shown(name)} is above the memory of this machine or container "
                f"({format_size(machine)}), so the daemon may be killed before it refuses anything"
            )
