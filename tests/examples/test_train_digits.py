import importlib.util
import re
import sys

import pytest

from support.commands import ROOT, run_command


@pytest.mark.skipif(not importlib.util.find_spec("sklearn"), reason="it needs scikit-learn")
@pytest.mark.slow
def test_the_classifier_reads_95_percent_of_unseen_digits():
    result = run_command(sys.executable, ROOT / "examples" / "train_digits.py")
    assert (result.returncode, result.stderr) == (0, "")
    accuracy = re.search(r"test accuracy: ([\d.]+)% of 450 images", result.stdout)
    assert float(accuracy[1]) >= 95
