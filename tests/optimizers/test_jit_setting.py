"""Who decides whether XLA compiles a function."""

import numpy as np
import pytest

import execsvc


@pytest.mark.slow
def test_a_function_follows_the_daemon_unless_it_says_otherwise():
    pytest.importorskip("jax")
    with execsvc.connect("local", jit="on") as svc:
        for jit, compiled in ((None, True), (False, False)):
            assert svc.function(lambda x: x * 2 + 1, str(jit), jit=jit)(np.ones(2)).result()[0] == 3
            (entry,) = svc.cache_stats()["functions"][str(jit)]
            assert entry["jit"] == entry["device"].startswith("jax:") == compiled
            assert entry["optimizers"]["buffer_reuse"]["state"] == ("off" if compiled else "on")


@pytest.fixture
def without_jax(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['jax'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_without_jax_the_setting_stops_the_start(without_jax):
    with pytest.raises(execsvc.Error, match=r"bad jit .* the 'jax' extra"):
        execsvc.connect("local", jit="on")


@pytest.mark.slow
def test_without_jax_a_function_that_asks_for_it_is_refused(without_jax):
    with execsvc.connect("local") as svc, pytest.raises(execsvc.UnimplementedError, match="extra"):
        svc.function(lambda x: x, jit=True).trace(np.ones(2))
