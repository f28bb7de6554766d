import os
import sys

import pytest


@pytest.fixture
def linux_calls():
    """Whether the daemon may use them."""
    return sys.platform == "linux" and "without_linux" not in os.environ.get("PYTHONPATH", "")
