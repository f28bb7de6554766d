"""What a careless request, version or client must not be able to do."""

import numpy as np
import pytest

import execsvc

MODEL = """
import execsvc

class Model:
    inputs = outputs = {{"x": execsvc.Spec("float32", (None, None))}}

    def __init__(self, config):
        pass

    def __call__(self, inputs):
        return {result}
"""
ROW = {"x": np.ones((1, 2), "f4")}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    file = tmp_path_factory.mktemp("guards") / "model.py"
    file.write_text(MODEL.format(result="inputs"))
    with execsvc.connect("local", model={"echo": file}) as svc:
        svc.model("echo")
        yield svc, file


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("misspelt", "misspelt"),
        ("{'x': inputs['x'].astype('f8')}", "but it is float64"),
        ("{'y': inputs['x']}", "did not return its output 'x'"),
    ],
)
def test_a_version_that_fails_its_warm_up_does_not_replace_one_that_passed(served, result, cause):
    svc, file = served
    file.write_text(MODEL.format(result=result))
    try:
        with pytest.raises(execsvc.InternalError, match=f"warm-up.*{cause}"):
            svc.load_model("echo")
    finally:
        file.write_text(MODEL.format(result="inputs"))
    assert svc.model("echo").infer(ROW)["x"].tolist() == [[1, 1]]


def test_a_client_sets_parameters_only_with_model_control(served):
    with pytest.raises(execsvc.PermissionDeniedError, match="model_control"):
        served[0].load_model("echo", {"parameters": {"weights": "other.bin"}})


def test_countless_empty_rows_are_refused(served):
    svc, _ = served
    svc.load_model("echo", {"max_batch_size": 8})
    with pytest.raises(execsvc.InvalidArgumentError, match="max_batch_size"):
        svc.model("echo").infer({"x": np.empty((2**40, 0), "f4")}, timeout=10)
