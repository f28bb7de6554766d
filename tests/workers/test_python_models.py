import os
import subprocess
import sys

import numpy as np
import pytest

import execsvc
from support.waiting import eventually, wait_for_stats


def rows(*values):
    return {"x": np.array(values, np.float32)}


def test_it_runs_in_another_process_and_takes_large_tensors(svc, lab):
    x = np.random.default_rng(0).random((1000, 1000))
    for _ in range(3):
        np.testing.assert_array_equal(lab.infer({"x": x})["y"], 2 * x)
    pid = lab.infer({"do": "out['pid'] = os.getpid()"})["pid"]
    assert pid not in (os.getpid(), svc.pid)


def test_large_tensors_arrive_in_shared_memory(lab):
    code = """
at = inputs['x'].ctypes.data
spans = [(line.split()[0].split('-'), line) for line in open('/proc/self/maps')]
for (low, high), line in spans:
    if int(low, 16) <= at < int(high, 16):
        out['mapping'] = line
"""
    assert "memfd" in str(lab.infer({"do": code, "x": np.zeros(10**5)})["mapping"])


@pytest.mark.slow
def test_it_works_without_shared_memory(lab_file):
    with execsvc.connect("local", model={"lab": lab_file}, max_shared_memory=0) as svc:
        x = np.arange(10**6)
        np.testing.assert_array_equal(svc.model("lab").infer({"x": x})["y"], 2 * x)


def test_the_model_is_told_its_configuration_and_threads(load, daemon):
    model = load(threads=3, parameters={"words": ["a", "b"]})
    code = "out.update(config=repr(self.config), omp=os.environ['OMP_NUM_THREADS'])"
    outputs = model.infer({"do": code})
    config = eval(str(outputs["config"]))
    assert (config["name"], config["version"], config["threads"]) == ("scratch", 1, 3)
    assert config["folder"] == str(daemon.scratch.parent)
    assert config["parameters"] == {"words": ["a", "b"]}
    assert outputs["omp"] == "3"


def test_strings_bytes_and_lists_go_both_ways(lab):
    code = "out.update(up=[t.upper() for t in inputs['text']], raw=inputs['raw'], n=[[1, 2]])"
    outputs = lab.infer({"do": code, "text": ["é", "b"], "raw": [b"a\0"]})
    assert outputs["up"].tolist() == ["É", "B"]
    assert list(outputs["raw"]) == [b"a\0"]
    assert outputs["n"].tolist() == [[1, 2]]


def test_text_is_encoded_for_an_output_declared_as_bytes(load):
    model = load(outputs={"y": {"dtype": "bytes"}})
    assert list(model.infer({"do": "out['y'] = ['é']"})["y"]) == ["é".encode()]


@pytest.mark.parametrize("code", ["out = None", "out['y'] = object()", "out[1] = 2"])
def test_a_result_that_is_not_tensors_is_the_models_fault(lab, code):
    with pytest.raises(execsvc.InternalError, match=r"'lab'.*cannot be sent"):
        lab.infer({"do": code})


def test_printing_goes_to_the_log(lab, daemon):
    lab.infer({"do": "print('x' * 200_000); print('said \\udc80 aloud'); os.write(1, b'raw\\n')"})
    assert daemon.wait_for_log("printed: said .* aloud\n.*printed: raw")


def test_an_exception_names_its_type_and_line_and_is_logged(lab, lab_file, daemon):
    lines = lab_file.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "the line of the KeyError" in text)
    with pytest.raises(execsvc.InternalError) as caught:
        lab.infer(rows(-2))
    assert f"KeyError: 'minus two' ({lab_file}, line {line})" in str(caught.value)
    assert daemon.wait_for_log(f'model.py", line {line}, in __call__')


def test_declared_specs_are_checked_and_let_it_be_batched(load):
    model = load("""
        import execsvc
        class Model:
            inputs = {"x": execsvc.Spec("float32", (None,))}
            outputs = {"y": execsvc.Spec("float32", (None,))}
            def __init__(self, config): pass
            async def __call__(self, inputs): return {"y": inputs["x"] + 1}
    """)
    assert model.inputs == {"x": execsvc.Spec("float32", (None,))}
    assert model.config["max_batch_size"] > 1
    assert model.infer(rows(1))["y"].tolist() == [2]
    with pytest.raises(execsvc.InvalidArgumentError, match=r"'x'.*float32"):
        model.infer({"x": np.zeros(1)})
    with pytest.raises(execsvc.UnimplementedError), model.generate(rows(1)) as parts:
        next(parts)


def in_one_batch(model, gate, requests):
    first = model.submit(rows(-4))
    eventually(gate.with_suffix(".entered").exists)
    pending = [model.submit(request) for request in requests]
    eventually(lambda: model.stats()["waiting"] >= sum("x" in each for each in requests))
    gate.touch()
    first.result()
    return pending


def test_bad_requests_in_a_batch_fail_alone(load, gate):
    inputs = {"x": execsvc.Spec("float32", (None,))}
    model = load(max_batch_size=8, inputs=inputs, parameters={"gate": str(gate)})
    requests = [{"z": np.zeros(1)}, rows(-1), *(rows(n) for n in range(6))]
    malformed, raising, *good = in_one_batch(model, gate, requests)
    with pytest.raises(execsvc.InvalidArgumentError, match="missing the input 'x'"):
        malformed.result()
    with pytest.raises(execsvc.InvalidArgumentError, match="ValueError: no minus ones"):
        raising.result()
    assert [each.result()["y"].tolist() for each in good] == [[2 * n] for n in range(6)]
    assert max(each.result()["rows"][0] for each in good) > 1


def test_too_few_rows_are_an_error_with_both_counts(load, gate):
    model = load(max_batch_size=4, parameters={"gate": str(gate)})
    short, *good = in_one_batch(model, gate, [rows(-3), rows(1), rows(2), rows(3)])
    with pytest.raises(execsvc.InternalError, match="3 rows of output 'y' for a batch of 4"):
        short.result()
    assert [each.result()["y"].tolist() for each in good] == [[2], [4], [6]]


@pytest.mark.slow
def test_a_reload_sees_new_code_in_a_sibling(load, daemon):
    code = """
        import sibling
        class Model:
            def __init__(self, config): pass
            def __call__(self, inputs): return {"n": sibling.N}
    """
    sibling = daemon.scratch.with_name("sibling.py")
    for n in (1, 2):
        sibling.write_text(f"N = {n}")
        os.utime(sibling, (1, 1))
        assert load(code).infer({})["n"] == n
    assert not sibling.with_name("__pycache__").exists()


SETUP = "import os, sys\nclass Model:\n    def __init__(self, config):\n        "


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def f(:", "SyntaxError.*line 1"),
        ("x = 1", "no class named Model"),
        (SETUP + "raise OSError('no weights')", "OSError: no weights.*line 4"),
        (SETUP + "sys.exit(3)", "SystemExit: 3"),
        (SETUP + "os._exit(3)", "exited with status 3"),
        (SETUP + "pass", "has neither"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(load, code, cause):
    with pytest.raises(execsvc.Error, match=f"'scratch'.*model.py.*{cause}"):
        load(code)


def test_a_model_needs_no_constructor(load):
    model = load("class Model:\n    def __call__(self, inputs): return {'y': -inputs['x']}")
    assert model.infer(rows(1))["y"].tolist() == [-1]


def test_setup_that_outlasts_load_timeout_fails_and_the_old_code_serves(load):
    model = load()
    with pytest.raises(execsvc.DeadlineExceededError, match=r"model.py.*load_timeout of 0.2 s"):
        load("while True: pass", load_timeout=0.2)
    assert model.infer(rows(1))["y"].tolist() == [2]
    wait_for_stats(model, state="ready")


@pytest.mark.slow
def test_a_daemon_whose_model_cannot_be_set_up_exits(tmp_path, socket_folder):
    (tmp_path / "model.py").write_text(SETUP + "raise OSError('no weights')")
    flags = [f"--listen=unix:{socket_folder}/s", f"--model=broken={tmp_path}/model.py"]
    command = [sys.executable, "-m", "execsvc_server", "serve", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert ended.returncode != 0
    assert "'broken'" in ended.stderr and "OSError: no weights" in ended.stderr
