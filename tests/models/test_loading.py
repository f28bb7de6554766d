"""Loading the models that the operator named."""

import numpy as np
import pytest

import execsvc
from support.commands import EXECSVC, run_command
from support.onnx_models import write_counter


@pytest.fixture
def corrupt(tmp_path):
    path = tmp_path / "corrupt.onnx"
    path.write_text("not a model")
    return path


def test_a_local_daemon_raises_a_failed_loads_cause_and_serves_the_rest(
    tmp_path, corrupt, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    models = {"good": write_counter(tmp_path).name, "bad": corrupt}
    with execsvc.connect("local", model=models) as svc:
        with pytest.raises(execsvc.InvalidArgumentError, match=r"'bad'.*corrupt\.onnx"):
            svc.model("bad")
        assert svc.model("good").infer({"steps": np.array(2)})["count"] == 2


@pytest.mark.slow
def test_a_missing_file_is_named(tmp_path):
    with (
        pytest.raises(execsvc.Error, match=r"absent\.onnx"),
        execsvc.connect("local", model={"mine": tmp_path / "absent.onnx"}) as svc,
    ):
        svc.model("mine")


@pytest.mark.slow
def test_serve_exits_with_the_cause_when_a_model_fails_to_load(corrupt, socket_folder):
    listen = f"unix:{socket_folder}/daemon.sock"
    result = run_command(*EXECSVC, "serve", "--listen", listen, "--model", f"bad={corrupt}")
    assert result.returncode > 0
    assert "'bad'" in result.stderr
    assert "corrupt.onnx" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_client_cannot_load_a_model_by_its_path(svc, tmp_path):
    with pytest.raises((execsvc.NotFoundError, execsvc.InvalidArgumentError)):
        svc.model(str(write_counter(tmp_path)))
