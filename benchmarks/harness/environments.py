"""Where a trial runs: which interpreter, with which packages, in which network."""

import functools
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.harness.records import Trial
from benchmarks.trials.measuring import Missing

ROOT = Path(__file__).resolve().parents[2]


def python_command(trial: Trial) -> list[str]:
    """The command that starts the trial's interpreter. Raises Missing if there is none."""
    for package in trial.packages:
        if installed_version(package, trial.environment) is None:
            raise Missing(f"{package} is not installed")
    python = sys.executable
    if trial.environment:
        python = str(ROOT / f".venv-{trial.environment}/bin/python")
    if not trial.isolated:
        return [python]
    if reason := _why_no_namespace():
        raise Missing(f"it runs only in a network namespace, and none can be made: {reason}")
    return [*_unshare(), python]


def installed_version(package: str, environment: str | None = None) -> str | None:
    folders = sys.path
    if environment:
        folders = [str(path) for path in ROOT.glob(f".venv-{environment}/lib/*/site-packages")]
    found = metadata.distributions(name=package, path=folders)
    return next((distribution.version for distribution in found), None)


def _unshare() -> list[str]:
    return ["unshare", "-n" if os.geteuid() == 0 else "-rn"]


@functools.cache
def _why_no_namespace() -> str | None:
    probe = [*_unshare(), sys.executable, "-m", "benchmarks.trials.loopback"]
    try:
        subprocess.run(probe, cwd=ROOT, capture_output=True, text=True, check=True)
    except OSError as error:
        return str(error)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip().rpartition("\n")[2] or str(error)
    return None
