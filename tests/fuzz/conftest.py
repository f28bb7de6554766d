import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def fuzz():
    """Runs what scripts/fuzz runs, with this folder's faulty targets within reach."""

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "scripts.fuzzing", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([str(HERE.parents[1]), str(HERE)])},
            capture_output=True,
            text=True,
            timeout=110,
        )

    return run
