"""Tensors in and out of ModelInfer, good and bad."""

import threading

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2

from grpc_front.helpers import filled, refused, tensors, wanted
from support.waiting import eventually

INFER = "/inference.GRPCInferenceService/ModelInfer"
NUMBERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + ["f2", "f4", "f8", "?"]


def request(*inputs, model="scaler", raw=(), **fields):
    return service_pb2.ModelInferRequest(
        model_name=model, inputs=inputs, raw_input_contents=raw, **fields
    )


def x(datatype="FP32", shape=(1, 3), name="x", **contents):
    return {"name": name, "datatype": datatype, "shape": shape, "contents": contents}


def test_a_reply_has_the_id_the_version_and_only_the_outputs_asked_for(client):
    result = client.infer("scaler", filled(2), "1", wanted("scaled"), request_id="mine")
    response = result.get_response()
    assert (response.id, response.model_name, response.model_version) == ("mine", "scaler", "1")
    assert [output.name for output in response.outputs] == ["scaled"]
    assert result.as_numpy("scaled").tolist() == [[2, 4, 6]]


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_datatype_comes_back_as_it_went(client, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    arrays = {f"a{i}": values.astype(dtype) for i, dtype in enumerate(NUMBERS)}
    arrays["brain"] = values.astype(ml_dtypes.bfloat16)
    result = client.infer("echo", tensors(**arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.as_numpy(name), array, strict=True)


def test_s40_bool_fp16_and_nan_keep_their_values(client):
    arrays = {"flag": np.array([True, False]), "half": np.array([np.nan, -np.inf, 0.1], "f2")}
    result = client.infer("echo", tensors(**arrays))
    assert {name: result.as_numpy(name).tobytes() for name in arrays} == {
        name: array.tobytes() for name, array in arrays.items()
    }


@pytest.mark.parametrize(
    ("model", "strings"), [("echo", ["né".encode(), b""]), ("blobs", [b"\xff\0\0", b""])]
)
def test_text_and_byte_strings_are_unchanged(client, model, strings):
    result = client.infer(model, tensors(blob=np.array(strings, object)))
    assert result.as_numpy("blob").tolist() == strings


@pytest.mark.parametrize(
    ("datatype", "field", "values"),
    [
        ("BOOL", "bool_contents", [True, False]),
        ("INT8", "int_contents", [-128, 127]),
        ("UINT16", "uint_contents", [0, 65535]),
        ("INT64", "int64_contents", [-(2**63), 1]),
        ("UINT64", "uint64_contents", [2**64 - 1, 1]),
        ("FP32", "fp32_contents", [0.5, float("inf")]),
        ("FP64", "fp64_contents", [0.1, 1e300]),
        ("BYTES", "bytes_contents", [b"a", b""]),
    ],
)
def test_typed_contents_are_read(stub, datatype, field, values):
    response = stub.ModelInfer(request(x(datatype, [2], **{field: values}), model="echo"))
    assert response.outputs[0].datatype == datatype
    assert triton.InferResult(response).as_numpy("x").tolist() == values


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_request_above_grpcs_usual_limit_is_served(client, compression):
    big = np.arange(6 * 2**17, dtype="f8")
    result = client.infer("echo", tensors(big=big), compression_algorithm=compression)
    np.testing.assert_array_equal(result.as_numpy("big"), big)


@pytest.mark.sampled
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("mebibytes", "cause"), [(9, "max_request_bytes"), (40, "(?i)large")])
def test_an_oversized_request_is_refused(client, compression, mebibytes, cause):
    big = tensors(big=np.zeros(mebibytes * 2**20, "u1"))
    with refused("RESOURCE_EXHAUSTED", cause):
        client.infer("echo", big, compression_algorithm=compression)
    assert client.is_server_ready()


TWELVE = [bytes(12)]
BAD_REQUESTS = {
    "missing the input 'x'": request(),
    "no input 'y'": request(x(), x(name="y"), raw=TWELVE * 2),
    "'x' is given twice": request(x(), x(), raw=TWELVE * 2),
    "but it is int32": request(x("INT32"), raw=TWELVE),
    "shape (3, 1)": request(x(shape=[3, 1]), raw=TWELVE),
    "'x' has 11 bytes": request(x(), raw=[bytes(11)]),
    "'x' has the datatype 'FLOAT'": request(x("FLOAT"), raw=TWELVE),
    "'x' has the shape [-1, 3]": request(x(shape=[-1, 3]), raw=TWELVE),
    "fits in memory": request(x(shape=[2**62, 0])),
    "has 2 entries": request(x(), raw=TWELVE * 2),
    "'y' must have its data in raw": request(x(), x(name="y"), raw=TWELVE),
    "'x' must have its data in raw": request(x(fp32_contents=[1, 2, 3]), raw=TWELVE),
    "'x' has 2 elements": request(x(fp32_contents=[1, 2])),
    "'x' has 0 elements": request(x()),
    "fp32_contents, not fp64_contents": request(x(fp64_contents=[1, 2, 3])),
    "go in raw_input_contents": request(x("FP16", fp32_contents=[1, 2, 3])),
    "cannot hold 128": request(x("INT8", [1], int_contents=[128])),
    "middle of an element": request(x("BYTES", [1]), raw=[b"\x09\0\0\0abc"]),
    "not UTF-8": request(x("BYTES", [1], bytes_contents=[b"\xff"]), model="echo"),
    "no output 'z'": request(x(), raw=TWELVE, outputs=[{"name": "z"}]),
    "no output 'q'": request(x(), raw=TWELVE, outputs=[{"name": "q"}], model="echo"),
    "whole number, not 'new'": request(x(), raw=TWELVE, model_version="new"),
    "'priority'": request(x(), raw=TWELVE, parameters={"priority": {"string_param": "high"}}),
    "'timeout'": request(x(), raw=TWELVE, parameters={"timeout": {"int64_param": -1}}),
    "'sequence_id'": request(x(), raw=TWELVE, parameters={"sequence_id": {"int64_param": 1}}),
}


@pytest.mark.parametrize("cause", BAD_REQUESTS)
def test_a_bad_request_names_what_is_wrong(stub, cause):
    with pytest.raises(grpc.RpcError) as raised:
        stub.ModelInfer(BAD_REQUESTS[cause])
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in raised.value.details()


def test_extensions_that_would_change_the_result_are_refused(client):
    with refused("INVALID_ARGUMENT", "classification"):
        client.infer("scaler", filled(1), outputs=[triton.InferRequestedOutput("scaled", 2)])
    with refused("INVALID_ARGUMENT", "shared_memory_region"):
        client.infer("scaler", [filled(1)[0].set_shared_memory("region", 12)])
    with refused("UNIMPLEMENTED", "SystemSharedMemoryStatus"):
        client.get_system_shared_memory_status()


@pytest.mark.parametrize(
    ("name", "version"),
    [("../scaler", ""), ("é" * 9999, ""), ("scaler", "2")],
    ids=["path", "long", "version"],
)
def test_an_unknown_model_or_version_is_not_found(client, name, version):
    with refused("NOT_FOUND"):
        client.infer(name, filled(1), version)


@pytest.mark.parametrize("messages", [[b"\xff\xff\xff"], []])
def test_a_broken_or_missing_message_is_an_invalid_argument(channel, messages):
    with pytest.raises(grpc.RpcError, match="ModelInferRequest") as raised:
        channel.stream_unary(INFER)(iter(messages))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_slow_sender_holds_up_nobody(channel, client):
    go = threading.Event()

    def slowly():
        go.wait()
        yield request(x(), raw=TWELVE, id="late").SerializeToString()

    slow = channel.stream_unary(INFER).future(slowly())
    try:
        assert client.infer("scaler", filled(1)).as_numpy("negated").sum() == -3
    finally:
        go.set()
    assert service_pb2.ModelInferResponse.FromString(slow.result()).id == "late"


def test_nothing_stays_charged_after_replies_and_errors(client, svc):
    client.infer("echo", tensors(big=np.zeros(2**20, "u1")))
    with refused("INVALID_ARGUMENT"):
        client.infer("scaler", tensors(big=np.zeros(2**20, "u1")))
    eventually(lambda: svc.stats()["memory"]["used"] == 0, 2, describe=svc.stats)
