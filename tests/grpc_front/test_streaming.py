"""ModelStreamInfer."""

import time

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from grpc_front.helpers import filled, refused, stream_of, tensors, wanted
from support.waiting import eventually, wait_for_stats

FOR_EVER = 2**62


@pytest.fixture
def counter(svc):
    return svc.model("counter")


def count(client, n, **options):
    client.async_stream_infer("counter", tensors(n=np.array([n])), **options)


def counting(n, id="", **parameters):
    return service_pb2.ModelInferRequest(
        model_name="counter",
        id=id,
        inputs=[{"name": "n", "datatype": "INT64", "shape": [1]}],
        raw_input_contents=[np.array([n]).tobytes()],
        parameters={key: {"int64_param": value} for key, value in parameters.items()},
    )


def is_final(response):
    return response.parameters["triton_final_response"].bool_param


def test_parts_come_in_order_and_then_the_final_response_if_asked_for(client):
    with stream_of(client) as receive:
        options = {"parameters": {"pause": 0.0}, "priority": 1, "request_id": "a"}
        count(client, 3, enable_empty_final_response=True, **options)
        *parts, last = (receive() for _ in range(4))
    assert [part.as_numpy("i")[0] for part in parts] == [0, 1, 2]
    assert parts[0].as_numpy("parameters").tolist() == [b"pause"]
    assert not any(is_final(part.get_response()) for part in parts)
    last = last.get_response()
    assert (last.id, is_final(last), len(last.outputs)) == ("a", True, 0)


def test_a_stream_ends_once_its_last_request_is_answered(stub):
    responses = stub.ModelStreamInfer(iter([counting(2, "a"), counting(0), counting(3, "b")]))
    assert sorted(each.infer_response.id for each in responses) == list("aabbb")


def test_parts_have_only_the_outputs_asked_for(client):
    with stream_of(client) as receive:
        count(client, 1, outputs=wanted("i"))
        assert [output.name for output in receive().get_response().outputs] == ["i"]


def test_plain_models_answer_in_the_order_of_the_requests(client, svc, puppet, busy):
    scaler = svc.model("scaler")
    before = scaler.stats()["successes"]
    with stream_of(client) as receive:
        with busy():
            for id, model in enumerate(("puppet", "absent", "scaler")):
                client.async_stream_infer(model, filled(1), request_id=str(id))
            wait_for_stats(scaler, successes=before + 1)
        first, error, last = (receive() for _ in range(3))
    assert "no model named 'absent'" in error.message()
    responses = [first.get_response(), last.get_response()]
    assert [(each.id, is_final(each)) for each in responses] == [("0", True), ("2", True)]


def test_an_error_is_in_band_and_follows_the_parts_before_it(stub):
    bad = counting(1, "bad", priority=-1)
    responses = list(stub.ModelStreamInfer(iter([bad, counting(5, "a", fail_at=2)])))
    assert [each.infer_response.id for each in responses] == ["bad", "a", "a", "a"]
    assert [is_final(each.infer_response) for each in responses] == [True, False, False, True]
    assert "'priority'" in responses[0].error_message
    assert "told to fail at 2" in responses[3].error_message


def test_with_triton_grpc_error_an_error_ends_the_stream_with_its_status(client, counter):
    with stream_of(client, headers={"triton_grpc_error": "true"}) as receive:
        count(client, FOR_EVER)
        receive()
        client.async_stream_infer("absent", filled(1))
        while not isinstance(error := receive(), Exception):
            pass
        assert error.status() == "StatusCode.NOT_FOUND"
        wait_for_stats(counter, generating=0)


def test_cancelling_a_stream_ends_its_generations_and_requests(client, counter, puppet, busy):
    with busy():
        with stream_of(client) as receive:
            count(client, FOR_EVER)
            client.async_stream_infer("puppet", filled(1))
            receive()
            wait_for_stats(puppet, waiting=1)
        wait_for_stats(counter, generating=0)
        wait_for_stats(puppet, waiting=0)


def test_one_timeout_covers_a_whole_generation(client, counter):
    with stream_of(client) as receive:
        count(client, FOR_EVER, timeout=100_000, parameters={"pause": 0.01})
        while not isinstance(error := receive(), Exception):
            pass
        assert "timed out after 0.1 s" in error.message()
        wait_for_stats(counter, generating=0)


@pytest.mark.slow
def test_a_reader_that_stops_stalls_only_its_own_generation(stub, counter):
    def parts_made():
        before = counter.stats()["parts"]
        time.sleep(0.2)
        return counter.stats()["parts"] - before

    before = counter.stats()["parts"]
    stalled = stub.ModelStreamInfer(iter([counting(FOR_EVER, ballast=2**20)]))
    next(stalled)
    eventually(lambda: parts_made() == 0)
    assert counter.stats()["parts"] - before < 64
    assert len(list(stub.ModelStreamInfer(iter([counting(100)])))) == 100
    numbers = [next(stalled).infer_response.raw_output_contents[0] for _ in range(70)]
    assert np.frombuffer(b"".join(numbers), "i8").tolist() == list(range(1, 71))
    stalled.cancel()
    wait_for_stats(counter, generating=0)


def test_a_model_that_only_generates_refuses_a_single_call(client):
    with refused("UNIMPLEMENTED", "ModelStreamInfer"):
        client.infer("counter", tensors(n=np.array([1])))
