"""The clients that people already have: Triton's, and curl."""

import json
import multiprocessing
import subprocess
from concurrent.futures import ProcessPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from http_front import triton_process
from http_front.wire import address_of, rows
from support.waiting import PATIENCE

X = {"x": np.array([[1, 1, 1], [2, 2, 2]], "f4")}
NUMBERS = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


@pytest.fixture(scope="module")
def triton(daemon):
    def call(method, *args, **options):
        address = address_of(daemon)
        return pool.submit(triton_process.call, address, method, args, options).result(PATIENCE)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield call


def test_health_and_readiness(triton):
    assert triton("is_server_live") and triton("is_server_ready")
    assert triton("is_model_ready", "scaler") and triton("is_model_ready", "scaler", "1")
    assert not triton("is_model_ready", "scaler", "2")
    assert not triton("is_model_ready", "unknown")


def test_metadata_and_configuration(triton):
    assert "binary_tensor_data" in triton("get_server_metadata")["extensions"]
    metadata = triton("get_model_metadata", "scaler")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert metadata["versions"] == ["1"]
    config = triton("get_model_config", "scaler", "1")
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [3]}]
    assert config["max_batch_size"] > 0
    with pytest.raises(RuntimeError, match=r"404 .*has version 1, not 7"):
        triton("get_model_metadata", "scaler", "7")


def test_statistics_count_rows_and_requests(triton):
    (before,) = triton("get_inference_statistics", "scaler")["model_stats"]
    triton("infer", "scaler", X)
    everything = triton("get_inference_statistics")["model_stats"]
    (after,) = [each for each in everything if each["name"] == "scaler"]
    assert after["inference_count"] == before["inference_count"] + 2
    successes = [each["inference_stats"]["success"]["count"] for each in (before, after)]
    assert successes[1] == successes[0] + 1


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_datatype_comes_back_unchanged(triton, dtype, binary):
    kind = np.dtype(dtype).kind
    limits = None if kind == "b" else np.finfo(dtype) if kind == "f" else np.iinfo(dtype)
    array = np.array([[0, 1], [limits.min, limits.max] if limits else [1, 0]], dtype)
    wanted = {"v": {"binary_data": binary}}
    _, outputs = triton("infer", "echo", {"v": array}, binary=binary, outputs=wanted)
    np.testing.assert_array_equal(outputs["v"], array, strict=True)


def test_bfloat16_comes_back_unchanged(triton):
    array = np.array([1.5, -256], ml_dtypes.bfloat16)
    response, outputs = triton("infer", "echo", {"v": array})
    assert response["outputs"][0]["datatype"] == "BF16"
    assert outputs["v"].tolist() == [1.5, -256]


def test_text_and_bytes_come_back_unchanged(triton):
    text = np.array(["café".encode(), b""], object)
    assert triton("infer", "echo", {"v": text})[1]["v"].tolist() == text.tolist()
    blob = np.array([b"\xff\x00\x00", b""], object)
    assert triton("infer", "blobs", {"blob": blob})[1]["blob"].tolist() == blob.tolist()


def test_id_version_parameters_and_mixed_outputs_are_honoured(triton):
    wanted = {"negated": {"binary_data": False}, "scaled": {}}
    for id in ("first", "second", 'with "quotes"', ""):
        options = {"request_id": id, "model_version": "1", "priority": 2, "timeout": 20_000_000}
        response, outputs = triton("infer", "scaler", X, outputs=wanted, **options)
        assert response.get("id", "") == id
        assert list(outputs) == ["negated", "scaled"]
        assert response["outputs"][0]["data"] == [-1, -1, -1, -2, -2, -2]
        assert outputs["scaled"].tolist() == [[1, 2, 3], [2, 4, 6]]


@pytest.mark.sampled
@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
def test_a_large_tensor_goes_both_ways(triton, coding):
    arrays = {"odd": np.ones(3, "u1"), "v": np.arange(900_000) % 1000}
    codings = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    _, outputs = triton("infer", "echo", arrays, **codings)
    np.testing.assert_array_equal(outputs["v"], arrays["v"])


def test_an_oversized_request_gets_its_error_rather_than_a_reset(triton):
    with pytest.raises(RuntimeError, match=r"413 .*max_request_bytes"):
        triton("infer", "echo", {"v": np.zeros(30_000_000, "u1")})


def test_classification_and_sequences_are_refused_by_name(triton):
    with pytest.raises(RuntimeError, match=r"400 .*'scaled'.*'classification'"):
        triton("infer", "scaler", X, outputs={"scaled": {"class_count": 2}})
    with pytest.raises(RuntimeError, match=r"400 .*'sequence_id'"):
        triton("infer", "scaler", X, sequence_id=4)


def test_a_model_is_unloaded_and_loaded_with_a_new_configuration(triton):
    triton("unload_model", "spare")
    assert not triton("is_model_ready", "spare") and triton("is_server_ready")
    unloaded = {"name": "spare", "state": "UNAVAILABLE", "reason": "unloaded"}
    assert unloaded in triton("get_model_repository_index")
    triton("load_model", "spare", config=json.dumps({"max_batch_size": 5}))
    assert triton("get_model_config", "spare")["max_batch_size"] == 5
    with pytest.raises(RuntimeError, match=r"403 .*file:1/model\.onnx"):
        triton("load_model", "spare", config="{}", files={"file:1/model.onnx": b"mine"})
    with pytest.raises(RuntimeError, match="404 "):
        triton("load_model", "unknown")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--http1.0"],
        ["--http2"],
        ["--compressed"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "60"],
    ],
    ids=" ".join,
)
def test_curl_infers(daemon, flags):
    url = f"http://{address_of(daemon)}/v2/models/scaler/infer"
    body = json.dumps(rows([[1, 1, 1]] * 200))
    command = ["curl", "-q", "-fsS", "--noproxy", "*", *flags, "-d", body, url]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE).stdout
    assert json.loads(printed)["outputs"][0]["data"] == [1, 2, 3] * 200
