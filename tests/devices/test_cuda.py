"""What needs a GPU. These skip without one, and have not yet been run on one."""

import subprocess
import sys

import numpy as np
import pytest

import execsvc

GPU = "torch:cuda:0"
VALUES = np.float32([1, 2, 3])

EXPORT = """
import torch

class Double(torch.nn.Module):
    def forward(self, x):
        return x * 2, torch.tensor([x.is_cuda])

torch.jit.script(Double()).save("double.pt")
"""


@pytest.fixture(autouse=True)
def gpu(svc):
    found = {each.name: each for each in svc.devices()}
    if GPU not in found:
        pytest.skip("torch finds no CUDA device")
    return found[GPU]


@pytest.fixture
def s(svc):
    with svc.stream(device=GPU) as stream:
        yield stream


def fails_and_is_cleared(s, handle, error):
    with pytest.raises(error):
        handle.result(timeout=60)
    with pytest.raises(error):
        s.sync(timeout=60)


def test_ops_run_on_the_gpu_and_an_explicit_stream_refuses_to_copy(svc, s):
    doubled = s.tensor(VALUES) * 2
    assert doubled.device == GPU
    assert doubled.to_device("cpu:0").result(timeout=60).tolist() == [2, 4, 6]
    with (
        svc.stream(device="cpu:0", placement="explicit") as host,
        pytest.raises(execsvc.Error, match=GPU),
    ):
        host.run("negative", doubled).result(timeout=60)


def test_running_out_of_gpu_memory_fails_that_node_alone(s, gpu):
    kept = s.tensor(VALUES)
    column = s.run("ones", (gpu.memory_bytes // 2**20 + 1, 1), dtype="uint8")
    too_large = column * s.run("ones", 2**20, dtype="uint8")
    fails_and_is_cleared(s, too_large, execsvc.ResourceExhaustedError)
    assert (kept + 1).result(timeout=60).tolist() == [2, 3, 4]


def test_an_index_out_of_range_leaves_the_gpu_usable(s):
    x = s.tensor(VALUES)
    fails_and_is_cleared(s, s.run("take", x, np.array([3])), execsvc.InvalidArgumentError)
    assert (x + 1).result(timeout=60).tolist() == [2, 3, 4]


def test_a_product_keeps_single_precision(s):
    x = np.full((256, 256), 1 + 2**-15, np.float32)
    np.testing.assert_array_equal(s.run("matmul", x, np.eye(256, dtype="f4")).result(timeout=60), x)


def test_a_model_is_served_from_the_gpu(start_daemon, tmp_path):
    subprocess.run([sys.executable, "-c", EXPORT], cwd=tmp_path, check=True, timeout=100)
    daemon = start_daemon(f"--model=double={tmp_path / 'double.pt'}")
    with execsvc.connect(daemon.unix) as svc:
        svc.load_model("double", {"device": "cuda:0"})
        outputs = svc.model("double").infer({"x": VALUES}, timeout=60)
    assert outputs["OUTPUT__0"].tolist() == [2, 4, 6]
    assert outputs["OUTPUT__1"].tolist() == [True]
