"""Small ops, with and without a trace being recorded."""

import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import execsvc
from benchmarks.trials.measuring import Effort, Figures, WrongResult
from benchmarks.trials.small_ops_execsvc import measure_on


def measure(effort: Effort, traced: bool) -> Figures:
    with execsvc.connect("local") as svc, _recording(svc.target) if traced else nullcontext():
        return measure_on(svc, effort)


@contextmanager
def _recording(target: str) -> Iterator[None]:
    output = Path(tempfile.gettempdir(), "trace.json")
    command = [sys.executable, "-m", "execsvc_server", "trace", "--target", target]
    command += ["--seconds", "600", "--output", str(output), "--force", "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as recorder:
        try:
            if "recording" not in (line := recorder.stderr.readline()):
                raise WrongResult(f"execsvc trace said {line!r}")
            yield
        finally:
            recorder.send_signal(signal.SIGINT)
        summary, _ = recorder.communicate()
    if recorder.returncode or not json.loads(summary)["events"]:
        raise WrongResult(f"execsvc trace recorded nothing, and ended with {recorder.returncode}")
