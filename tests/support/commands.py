"""Runs commands as a user would, and leaves none of their processes behind."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXECSVC = (sys.executable, "-m", "execsvc_server")


def importing_from(folder):
    """The variables under which a child process looks in this folder first."""
    paths = filter(None, (str(folder), os.environ.get("PYTHONPATH")))
    return {"PYTHONPATH": os.pathsep.join(paths)}


@contextlib.contextmanager
def started(*command, env=None, **popen_options):
    """A process in a session of its own, whose whole group ends with the block."""
    with subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        text=True,
        **popen_options,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run_command(*command, timeout=60, **options):
    """Return the finished process. One that ran out of time says so in its `stderr`."""
    # Files, since a pipe would stay open for as long as any background process lived.
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        verdict = ""
        with started(*command, stdout=stdout, stderr=stderr, **options) as process:
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                verdict = f"\nkilled after {timeout} s"
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(
            command, process.returncode, stdout.read(), stderr.read() + verdict
        )


def output_of(*command, **options):
    """Return the standard output of a command that must succeed."""
    result = run_command(*command, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}\n{result.stderr}"
    return result.stdout
