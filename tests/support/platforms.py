"""For tests of what has no equal without Linux's own calls."""

import os
import sys

import pytest

HAS_LINUX_CALLS = sys.platform == "linux" and "without_linux" not in os.environ.get(
    "PYTHONPATH", ""
)

needs_linux = pytest.mark.skipif(not HAS_LINUX_CALLS, reason="needs calls that only Linux has")
