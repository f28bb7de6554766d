"""The soak as a command, for a few seconds."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.soaking.chores import CHORES
from scripts.soaking.verdict import GAUGES

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_short_soak_does_every_chore_and_leaves_nothing_behind(socket_folder):
    result = subprocess.run(
        [sys.executable, "-m", "scripts.soaking", "--minutes", "0.2", "--seed", "1"],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": socket_folder},
        capture_output=True,
        text=True,
        timeout=110,
    )
    (folder,) = Path(socket_folder).glob("execsvc-soak-*")
    logs = [path.read_text() for path in folder.glob("*.log")]
    assert result.returncode == 3, "\n".join([result.stdout, result.stderr, *logs])
    assert "TOO SHORT" in result.stdout
    assert "killed" in result.stdout
    timings = csv.reader((folder / "timings.csv").read_text().splitlines())
    assert {name for _, name, _ in timings} == set(CHORES)
    sample = json.loads((folder / "samples.jsonl").read_text().splitlines()[-1])
    assert all(sample[name] > 0 for name in GAUGES)
