"""Who may do what, and how little a stranger gets."""

import grpc
import pytest

from grpc_front.helpers import refused, stream_of
from http_front.wire import message
from inference_protocol.both import (
    FULL,
    INFER,
    LIMITED,
    SERVICE,
    bearer,
    failure_of,
    grpc_n,
    json_n,
    metadata,
)
from support.waiting import PATIENCE, eventually

FOR_OPERATORS = [
    ("/metrics", None),
    ("/status.json", None),
    ("/v2/repository/index", b""),
    ("/v2/repository/models/m/load", b""),
    ("/v2/repository/models/m/unload", b""),
]


def test_the_inference_secret_may_use_and_describe_models_over_http(guarded):
    wire, headers = guarded.wire(), bearer(LIMITED)
    for path in (
        "",
        "/models/stats",
        *(f"/models/m/{x}" for x in ("", "ready", "config", "stats")),
    ):
        assert wire.ask(f"/v2{path}", None, headers).status == 200
    assert wire.ask(INFER, json_n(2), headers).data == {"zeros": [0, 0]}
    guarded.gate.touch()
    assert wire.ask("/v2/models/m/generate", {"n": 1}, headers).json["word"] == "firstlast"


@pytest.mark.parametrize(("path", "body"), FOR_OPERATORS)
def test_the_rest_of_http_needs_the_full_secret(guarded, path, body):
    assert guarded.wire().ask(path, body).status == 401
    reply = guarded.wire().ask(path, body, bearer(LIMITED))
    assert reply.status == 403 and "inference_auth" in reply.error
    assert LIMITED not in reply.error + guarded.log


def test_a_secret_is_needed_anew_for_each_request(guarded):
    wire = guarded.wire()
    assert wire.ask("/metrics", None, bearer(FULL)).status == 200
    assert wire.ask("/metrics").status == 401


def test_an_offer_of_http_2_changes_no_answer(guarded):
    offer = ["Connection: upgrade", "Upgrade: h2c"]
    assert guarded.wire().ask("/v2", None, offer).status == 401
    assert guarded.wire().ask(INFER, json_n(1), offer + bearer(LIMITED)).status == 200


def test_the_page_is_public_and_its_data_is_not(guarded):
    wire = guarded.wire()
    assert wire.ask("/").headers["content-type"].startswith("text/html")
    assert wire.ask("/status/nothing.js").status == 404
    assert wire.ask("/status.json", None, bearer(FULL)).json["pid"] == guarded.pid


def test_the_inference_secret_has_the_same_reach_over_grpc(guarded):
    client, headers = guarded.triton(), metadata(LIMITED)
    assert client.infer("m", grpc_n(2), headers=headers).as_numpy("zeros").size == 2
    assert client.is_model_ready("m", headers=headers)
    assert client.get_model_metadata("m", headers=headers).name == "m"
    assert client.get_model_config("m", headers=headers).config.name == "m"
    assert client.get_inference_statistics("m", headers=headers).model_stats
    guarded.gate.touch()
    with stream_of(client, headers=headers) as receive:
        client.async_stream_infer("m", grpc_n(1))
        assert receive().as_numpy("word").tolist() == [b"first"]
    for change in (client.load_model, client.unload_model):
        with refused("PERMISSION_DENIED", "inference_auth"):
            change("m", headers=headers)
    with refused("PERMISSION_DENIED", "inference_auth"):
        client.get_model_repository_index(headers)
    assert client.get_model_repository_index(metadata(FULL)).models


@pytest.mark.parametrize(("path", "status"), [(INFER, 401), ("/", 400), ("/v2/health/live", 400)])
def test_a_strangers_body_is_refused_before_it_is_sent(guarded, path, status):
    head = message(path, headers=["Content-Length: 1000000"], method="POST")
    assert guarded.wire().send(head).reply().status == status


def test_grpc_reads_nothing_that_a_stranger_sends(guarded):
    channel, junk = guarded.channel(), b"\xff" * 2**20
    assert channel.unary_unary(SERVICE + "ServerLive")(junk, PATIENCE) == b"\x08\x01"
    assert failure_of(channel, "ModelInfer", junk).code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_stranger_cannot_pile_up_requests(guarded):
    wire = guarded.wire().send(message("/v2/health/live") * 200)
    assert [wire.reply().status for _ in range(17)] == [200] * 16 + [429]


def test_a_crowd_of_strangers_loses_its_oldest_and_keeps_no_client_out(guarded):
    known = guarded.wire()
    assert known.ask("/v2", None, bearer(FULL)).status == 200
    crowd = [guarded.wire() for _ in range(100)]
    assert crowd[0].has_ended()
    eventually(lambda: guarded.metric("http_strangers_evicted_total", known) >= 36)
    assert guarded.metric("http_strangers", known) == 64
    assert guarded.wire().ask(INFER, json_n(1), bearer(LIMITED)).status == 200


@pytest.mark.slow
def test_a_stranger_may_not_stay_idle_as_a_client_may(guarded):
    known, stranger = guarded.wire(), guarded.wire()
    assert known.ask("/v2", None, bearer(FULL)).status == 200
    assert stranger.ask("/v2/health/live").status == 200
    assert stranger.has_ended()
    assert known.ask("/v2", None, bearer(FULL)).status == 200
