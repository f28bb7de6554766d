"""Our handles, through libraries that know only the standard."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.slow
@pytest.mark.parametrize("library", ["scipy", "sklearn"])
def test_a_library_computes_in_the_daemon_what_it_computes_with_numpy(library, target):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    ran = subprocess.run(
        [sys.executable, Path(__file__).with_name("library_cases.py"), library, target],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert ran.returncode == 0, ran.stderr


def test_einops_works_on_handles_and_inside_a_traced_function(svc, xp):
    einops = pytest.importorskip("einops.array_api")

    def pool(images):
        pooled = einops.reduce(images, "b (h 2) (w 2) -> b h w", "max")
        return einops.repeat(einops.rearrange(pooled, "b h w -> (w h) b"), "n b -> n b 2")

    images = np.arange(48.0).reshape(2, 4, 6)
    for function in (pool, svc.function(pool)):
        np.testing.assert_array_equal(function(xp.asarray(images)).result(), pool(images))
