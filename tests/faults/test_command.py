"""The checker as a command. `.ci/run` gives it its real run."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from execsvc.linux import pidfd_open

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "scripts.faults"]


def children_at_work(checker, folder):
    deadline = time.monotonic() + 60
    while not any(path.stat().st_size for path in folder.glob("*/*.jsonl")):
        assert checker.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    checker.send_signal(signal.SIGSTOP)  # So that it reaps none while they are listed.
    pids = Path(f"/proc/{checker.pid}/task/{checker.pid}/children").read_text().split()
    children = [pidfd_open(int(pid)) for pid in pids]
    checker.send_signal(signal.SIGCONT)
    return children


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_checker(socket_folder, number):
    environment = {**os.environ, "TMPDIR": socket_folder}
    with subprocess.Popen([*COMMAND, "--seed", "1"], cwd=ROOT, env=environment) as checker:
        try:
            children = children_at_work(checker, Path(socket_folder))
            checker.send_signal(number)
            checker.wait(30)
        finally:
            checker.kill()
    assert len(children) >= 3
    for child in children:
        assert select.select([child], [], [], 30)[0]
        os.close(child)
    assert number == signal.SIGKILL or not os.listdir(socket_folder)


def test_a_count_of_no_faults_is_refused():
    result = subprocess.run(
        [*COMMAND, "--faults", "0"], cwd=ROOT, capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 2
    assert "--faults: must be a whole number above 0" in result.stderr
