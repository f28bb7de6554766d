"""S39, on both fronts at once."""

import json
import signal

import pytest

from grpc_front.helpers import refused, stream_of, submit
from http_front.wire import message
from inference_protocol.both import INFER, grpc_n, json_n
from inference_protocol.model import HOLD
from support.waiting import PATIENCE, eventually

LONG_GRACE = "--grace=10m"


def begin_to_stop(fronts):
    probe = fronts.wire()
    assert probe.ask("/v2/health/ready").status == 200
    fronts.process.send_signal(signal.SIGTERM)
    eventually(lambda: probe.ask("/v2/health/ready").status != 200)


@pytest.mark.slow
def test_five_requests_on_each_front_finish_and_new_ones_are_unavailable(start):
    fronts = start(LONG_GRACE, grpc=True)
    client, idle, model = fronts.triton(), fronts.wire(), fronts.native().model("m")
    over_http = [fronts.wire().submit("m", json_n(HOLD)) for _ in range(5)]
    over_grpc = [submit(client, "m", grpc_n(HOLD)) for _ in range(5)]
    eventually(lambda: model.stats()["requests"] == 10)
    begin_to_stop(fronts)
    assert client.is_server_live() and not client.is_server_ready()
    assert idle.ask("/metrics").status == idle.ask("/status.json").status == 200
    assert idle.infer("m", json_n(1)).status == fronts.wire().infer("m", json_n(1)).status == 503
    with refused("UNAVAILABLE", "shutting down"):
        client.infer("m", grpc_n(1))
    fronts.gate.touch()
    assert [each.reply().data for each in over_http] == [{"zeros": [0]}] * 5
    assert [each.result(PATIENCE).as_numpy("zeros").size for each in over_grpc] == [1] * 5
    assert fronts.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_generations_run_to_their_end(start):
    fronts = start(LONG_GRACE, grpc=True)
    client, wire = fronts.triton(), fronts.wire()
    assert wire.send(message("/v2/models/m/generate_stream", {"n": 1})).head()[0] == 200
    with stream_of(client) as receive:
        client.async_stream_infer("m", grpc_n(1))
        model = fronts.native().model("m")
        eventually(lambda: model.stats()["requests"] == 2)
        begin_to_stop(fronts)
        client.async_stream_infer("m", grpc_n(1))
        early = []
        while not isinstance(arrival := receive(), Exception):
            early.append(arrival)
        assert "shutting down" in arrival.message()
        fronts.gate.touch()
        parts = early + [receive() for _ in range(2 - len(early))]
        assert [each.as_numpy("word")[0] for each in parts] == [b"first", b"last"]
        assert [json.loads(each[6:])["word"] for each in wire.chunks()] == ["first", "last"]
        assert fronts.process.wait(PATIENCE) == 0
        assert receive().status() == "StatusCode.UNAVAILABLE"


def test_a_body_on_its_way_and_a_reply_not_yet_read_are_waited_for(start):
    fronts = start(LONG_GRACE)
    body, slow_sender = json.dumps(json_n(1)).encode(), fronts.wire()
    headers = [f"Content-Length: {len(body)}", "Expect: 100-continue"]
    assert slow_sender.send(message(INFER, headers=headers, method="POST")).head()[0] == 100
    slow_reader = fronts.wire().submit("m", json_n(2**25, parameters={"binary_data_output": True}))
    length = int(slow_reader.head()[1]["content-length"])
    begin_to_stop(fronts)
    assert slow_sender.send(body).reply().status == 200
    assert len(slow_reader.file.read(length)) == length
    assert fronts.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_idle_connections_and_streams_do_not_delay_the_exit(start):
    fronts = start(LONG_GRACE, grpc=True)
    client, wire = fronts.triton(), fronts.wire()
    assert wire.ask("/v2").status == 200
    fronts.wire().send(b"POST /v2/mod")
    with stream_of(client) as receive:
        client.async_stream_infer("unknown", grpc_n(1))
        assert "no model named" in receive().message()
        assert fronts.stop() == 0
        ending = receive()
    assert ending.status() == "StatusCode.UNAVAILABLE" and "shutting down" in ending.message()
    assert wire.has_ended()
