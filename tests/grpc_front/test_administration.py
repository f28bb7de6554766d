"""Health, metadata, statistics and the repository."""

import json

import numpy as np
import pytest

import execsvc
from grpc_front.helpers import filled, refused, submit, tensors
from support.waiting import PATIENCE


def test_health_and_readiness(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("scaler") and client.is_model_ready("scaler", "1")
    for name, version in [("absent", ""), ("", ""), ("scaler", "2"), ("scaler", "x")]:
        assert not client.is_model_ready(name, version)


def test_metadata_and_configuration_describe_the_model(client):
    assert client.get_server_metadata().version == execsvc.__version__
    [x] = client.get_model_metadata("scaler").inputs
    assert (x.name, x.datatype, x.shape) == ("x", "FP32", [-1, 3])
    config = client.get_model_config("puppet").config
    assert (config.max_batch_size, config.input[0].dims) == (8, [-1])
    assert client.get_model_config("counter").config.model_transaction_policy.decoupled


@pytest.mark.parametrize("call", ["model_metadata", "model_config", "inference_statistics"])
def test_describing_an_unknown_model_is_not_found(client, call):
    with refused("NOT_FOUND", "absent"):
        getattr(client, f"get_{call}")("absent")


def test_statistics_count_requests_and_rows(client):
    [before] = client.get_inference_statistics("scaler").model_stats
    client.infer("scaler", filled(1, rows=3))
    [after] = client.get_inference_statistics("scaler", "1").model_stats
    assert after.inference_count - before.inference_count == 3
    assert after.inference_stats.success.count - before.inference_stats.success.count == 1
    assert len(client.get_inference_statistics().model_stats) == 5


def test_a_model_is_unloaded_and_loaded_with_a_configuration(client):
    def state():
        index = client.get_model_repository_index().models
        return next(entry.state for entry in index if entry.name == "scaler")

    client.unload_model("scaler")
    try:
        assert (state(), client.is_model_ready("scaler")) == ("UNAVAILABLE", False)
        with refused("FAILED_PRECONDITION", "not loaded"):
            client.infer("scaler", filled(1))
        client.load_model("scaler", config=json.dumps({"max_batch_size": 4}))
        assert (state(), client.get_model_config("scaler").config.max_batch_size) == ("READY", 4)
    finally:
        client.load_model("scaler")


def test_a_model_that_failed_to_load_is_unavailable_whatever_is_asked(client, svc):
    client.unload_model("scaler")
    try:
        with pytest.raises(execsvc.NotFoundError):
            svc.load_model("scaler", {"versions": [7]})
        for describe in (client.get_model_config, client.get_model_metadata):
            with refused("UNAVAILABLE", "failed to load"):
                describe("scaler")
    finally:
        client.load_model("scaler")


def test_a_field_of_a_configuration_is_judged_however_deep_it_is(client):
    with refused("INVALID_ARGUMENT", "batch_input is not supported"):
        client.load_model("scaler", config='{"batch_input":' + '{"a":' * 700 + "1" + "}" * 701)


def test_a_client_can_bring_neither_files_nor_models(client, folder):
    with refused("PERMISSION_DENIED", "file:1/model.py"):
        client.load_model("scaler", config="{}", files={"file:1/model.py": b"pass"})
    with refused("NOT_FOUND"):
        client.load_model(str(folder / "scaler.onnx"))
    with refused("INVALID_ARGUMENT", "not JSON"):
        client.load_model("scaler", config="{")


@pytest.mark.slow
def test_workers_are_spawned_quietly_while_calls_go_on(client, daemon):
    logged = len(daemon.log)
    done = []
    for _ in range(2):
        done += [submit(client, "echo", tensors(i=np.array([len(done)]))) for _ in range(50)]
        client.load_model("echo")
    assert [each.result(PATIENCE).as_numpy("i")[0] for each in done] == [0] * 50 + [50] * 50
    assert [line for line in daemon.log[logged:].splitlines() if " INFO " not in line] == []
