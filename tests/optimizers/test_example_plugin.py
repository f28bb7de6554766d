"""The example plugin, built and installed as its user would, but offline and into a folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.commands import importing_from

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"

CLIENT = """
import sys, numpy as np, execsvc

with execsvc.connect(sys.argv[1]) as svc, svc.stream() as s:
    x = s.xp.asarray([0.0, 1000.0]) + 0
    x.result()
    assert "execsvc.plugins" not in sys.modules
    expected = [np.log(2), 1000]
    np.testing.assert_allclose(s.run("log1pexp", x).result(), expected)
    np.testing.assert_allclose(s.xp.log1pexp(x).result(), expected)
    np.testing.assert_allclose(svc.function(lambda x: s.xp.log1pexp(x))(x).result(), expected)
    with s.tape() as tape:
        tape.watch(x)
        y = s.xp.sum(s.xp.log1pexp(x))
    np.testing.assert_allclose(tape.gradient(y, [x])[0].result(), [0.5, 1])
    np.testing.assert_allclose(s.jvp(s.xp.log1pexp, [x], [np.ones(2)])[1].result(), [0.5, 1])
    ends = s.tensor(np.array([-np.inf, np.inf]))
    np.testing.assert_allclose(s.jvp(s.xp.log1pexp, [ends], [np.ones(2)])[1].result(), [0, 1])
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    pytest.importorskip("hatchling")
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", target, EXAMPLE]
    subprocess.run([*command, "--disable-pip-version-check"], check=True, timeout=90)
    return importing_from(target)


def run_client(daemon, installed):
    command = [sys.executable, "-c", CLIENT, daemon.unix]
    env = os.environ | installed
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


def log1p_of_exp(daemon, **choices):
    with execsvc.connect(daemon.unix) as svc, svc.stream() as s:
        function = svc.function(lambda x: s.run("log1p", s.run("exp", x)), optimizers=choices)
        return function(np.float32(1000)).result()


@pytest.mark.slow
def test_its_op_and_optimizer_work_once_the_operator_names_them(start_daemon, installed):
    daemon = start_daemon("--plugin=log1pexp", "--plugin=stable_log1pexp", env=installed)
    client = run_client(daemon, installed)
    assert client.returncode == 0, client.stderr
    assert log1p_of_exp(daemon) == 1000
    assert log1p_of_exp(daemon, stable_log1pexp="off") == np.inf


def test_clients_cannot_reach_a_plugin_that_is_only_installed(start_daemon, installed):
    daemon = start_daemon(env=installed)
    assert "allow it with --plugin log1pexp" in run_client(daemon, installed).stderr
    assert log1p_of_exp(daemon) == np.inf
    with pytest.raises(execsvc.InvalidArgumentError, match="no optimizer 'stable_log1pexp'"):
        log1p_of_exp(daemon, stable_log1pexp="on")
