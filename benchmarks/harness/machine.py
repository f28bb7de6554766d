"""The hardware and the versions that the figures belong to."""

import os
import platform
import subprocess
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness.environments import ROOT, installed_version
from benchmarks.harness.records import Trial

OUR_PACKAGES = ("execsvc", "numpy", "trio", "msgpack")


def hardware() -> str:
    cores = len(os.sched_getaffinity(0))
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = f"{platform.system()} {platform.release().partition('-')[0]}"
    return f"{_processor()}, {cores} cores, {gibibytes:.0f} GiB, {system}"


def versions(trials: Iterable[Trial]) -> dict[str, str]:
    found = {"Python": platform.python_version(), "commit": _commit()}
    found |= {package: installed_version(package) for package in OUR_PACKAGES}
    for trial in trials:
        found |= {name: installed_version(name, trial.environment) for name in trial.packages}
        if "redis" in trial.packages:
            found["redis-server"] = _redis_server()
    return {name: version for name, version in found.items() if version}


def _processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _redis_server() -> str | None:
    try:
        banner = subprocess.run(["redis-server", "--version"], capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return banner.stdout.partition(" v=")[2].partition(" ")[0]


def _commit() -> str | None:
    try:
        commit = _git("rev-parse", "--short", "HEAD")
        # Not the whole tree, since recording one run changes the page before the next.
        changes = _git("status", "--porcelain", "execsvc", "server", "client")
    except FileNotFoundError:
        return None
    return f"{commit} with changes" if changes else commit


def _git(*arguments: str) -> str:
    command = ["git", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
