import pytest

import execsvc
from support.daemons import DaemonProcess

GATED = """\
import os, time

def wait_for(path):
    while path and not os.path.exists(path):
        time.sleep(0.002)

class Model:
    def __init__(self, config):
        wait_for(config["parameters"].get("load_gate"))

    def __call__(self, inputs):
        if "gate" in inputs:
            wait_for(str(inputs["gate"].flat[0]))
        return {"y": inputs["x"] * 2}
"""


@pytest.fixture(scope="session")
def model_flag(tmp_path_factory):
    """The model `gated` doubles `x`, once the file that `gate` names exists."""
    path = tmp_path_factory.mktemp("gated") / "model.py"
    path.write_text(GATED)
    return f"--model=gated={path}"


@pytest.fixture(scope="session")
def daemon(model_flag):
    with DaemonProcess(model_flag, "--model-control=on") as process:
        yield process


@pytest.fixture
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client
    daemon.check_log()


@pytest.fixture
def gate(tmp_path):
    path = tmp_path / "gate"
    yield path
    path.touch()
