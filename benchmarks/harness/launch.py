"""Run a trial once, in a fresh process, under a time limit."""

import contextlib
import dataclasses
import functools
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness.environments import ROOT, python_command
from benchmarks.harness.records import Trial
from benchmarks.trials.measuring import Effort, Figures, Missing

OUTPUT_TAIL_CHARACTERS = 6_000
CLEAN_UP_SECONDS = 0.5


class TrialFailed(Exception):
    def __init__(self, reason: str, output: str) -> None:
        super().__init__(reason)
        self.output = output


def launch(trial: Trial, effort: Effort) -> Figures:
    """Return the trial's figures, or raise Missing or TrialFailed."""
    if trial.after and (problem := _prepare(trial.after, effort)):
        raise problem
    request = {
        "function": trial.function,
        "arguments": trial.arguments,
        "effort": dataclasses.asdict(effort),
    }
    # A short name, because Unix socket paths are made under it.
    with tempfile.TemporaryDirectory(prefix="b", ignore_cleanup_errors=True) as scratch:
        result_file, log_file = Path(scratch, "result.json"), Path(scratch, "output.log")
        command = [*python_command(trial), "-m", "benchmarks.trials"]
        command += [json.dumps(request), str(result_file)]
        if failure := _run(command, log_file, trial.timeout * max(1, effort.timed_seconds)):
            output = log_file.read_text(errors="replace")
            raise TrialFailed(failure, output[-OUTPUT_TAIL_CHARACTERS:])
        result = json.loads(result_file.read_text())
    if "missing" in result:
        raise Missing(result["missing"])
    return result["figures"]


@functools.cache
def _prepare(preparation: Trial, effort: Effort) -> Missing | TrialFailed | None:
    try:
        launch(preparation, effort)
    except (Missing, TrialFailed) as problem:
        return problem
    return None


def _run(command: list[str], log_file: Path, timeout: float) -> str | None:
    """Run the command, leave none of its process group behind, and say what went wrong."""
    variables = os.environ | {"TMPDIR": str(log_file.parent)}
    # An installed package has its bytecode; a checkout without it would compile at every start.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    # A file and not a pipe, which a surviving grandchild would hold open.
    with log_file.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"it had not finished after {timeout:g} s"
    finally:
        _end_group(process)
    return f"it ended with code {code}" if code else None


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        if leader.poll() is None:
            # Gently first: multiprocessing's tracker outlives this and removes its semaphores.
            os.killpg(leader.pid, signal.SIGTERM)
            time.sleep(CLEAN_UP_SECONDS)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
