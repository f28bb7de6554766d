"""Connections and memory, and the metrics that show them."""

import queue
import socket

import grpc
import pytest

from http_front.wire import message
from inference_protocol.both import INFER, SERVICE, call, failure_of, json_n, request_n
from inference_protocol.model import HOLD
from support.waiting import PATIENCE, eventually, wait_for_stats
from wire.tiny_client import floats

MiB = 2**20
FULL_UP = grpc.StatusCode.RESOURCE_EXHAUSTED


def zeros(n):
    return json_n(n, parameters={"binary_data_output": True})


def wait_for_memory(fronts, least, most):
    svc = fronts.native()
    eventually(lambda: least <= svc.stats()["memory"]["used"] <= most, describe=svc.stats)


@pytest.mark.slow
def test_past_the_limit_both_fronts_name_the_setting_and_probes_still_work(start):
    fronts = start("--max-client-connections=2", grpc=True)
    first, second = fronts.wire(), fronts.wire()
    assert first.ask("/v2").status == second.ask("/v2").status == 200
    reply = fronts.wire().ask(INFER, json_n(1))
    assert reply.status == 503 and "max_client_connections" in reply.error
    assert fronts.wire().ask("/v2/health/live").status == 200
    channel = fronts.channel()
    failure = failure_of(channel, "ModelInfer", request_n(1))
    assert failure.code() == FULL_UP and "max_client_connections" in failure.details()
    call(channel, "ServerLive")
    assert fronts.metric('limit_refusals_total{setting="max_client_connections"}', first) == 3
    second.close()
    eventually(lambda: fronts.metric('connections{front="http"}', first) == 1)
    for _ in range(3):  # Each takes the place of the one before, which has gone idle.
        call(fronts.channel(), "ModelInfer", request_n(1))
        assert fronts.metric('connections{front="grpc"}', first) == 1


def test_a_body_counts_against_its_own_client(plain):
    head = message(INFER, headers=[f"Content-Length: {41 * MiB}"], method="POST")
    reply = plain.wire().send(head).reply()
    assert reply.status == 503 and "max_client_memory" in reply.error
    failure = failure_of(plain.channel(), "ModelInfer", request_n(1, id="a" * 41 * MiB))
    assert failure.code() == FULL_UP and "max_client_memory" in failure.details()


def test_a_reply_that_does_not_fit_is_refused(plain):
    wire = plain.wire()
    reply = wire.ask(INFER, zeros(41 * MiB))
    assert reply.status == 503 and "max_client_memory" in reply.error
    assert wire.ask(INFER, zeros(1)).status == 200
    failure = failure_of(plain.channel(), "ModelInfer", request_n(41 * MiB))
    assert failure.code() == FULL_UP and "the response" in failure.details()


def test_an_http_reply_is_charged_until_it_is_read(plain):
    wire = plain.wire()
    wire.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    status, headers = wire.send(message(INFER, zeros(30 * MiB))).head()
    wait_for_memory(plain, 30 * MiB, 31 * MiB)
    assert status == 200 and len(wire.file.read(int(headers["content-length"]))) > 30 * MiB
    wait_for_memory(plain, 0, MiB)


@pytest.mark.slow
def test_a_grpc_reply_is_charged_until_its_client_leaves(plain):
    channel = plain.channel(("grpc.http2.bdp_probe", 0))
    # Made as a stream, the call reads its response only when it is asked to.
    unread = channel.unary_stream(SERVICE + "ModelInfer")(request_n(30 * MiB), PATIENCE)
    wait_for_memory(plain, 30 * MiB, 31 * MiB)
    failure = failure_of(channel, "ModelInfer", request_n(30 * MiB))
    assert failure.code() == FULL_UP and "max_client_memory" in failure.details()
    call(plain.channel(("grpc.max_receive_message_length", -1)), "ModelInfer", request_n(30 * MiB))
    unread.cancel()
    wait_for_memory(plain, 0, MiB)


@pytest.mark.slow
def test_a_grpc_connection_may_have_only_so_many_calls_open(start):
    fronts = start("--max-client-calls=3", grpc=True)
    channel, requests = fronts.channel(), queue.Queue()
    stream = channel.stream_stream(SERVICE + "ModelStreamInfer")(iter(requests.get, None), PATIENCE)
    requests.put(request_n(HOLD))
    next(stream)
    held = channel.unary_unary(SERVICE + "ModelInfer").future(request_n(HOLD), PATIENCE)
    model = fronts.native().model("m")
    eventually(lambda: model.stats()["requests"] == 2)
    failure = failure_of(channel, "ServerMetadata")
    assert failure.code() == FULL_UP and "max_client_calls" in failure.details()
    call(fronts.channel(), "ServerMetadata")
    fronts.gate.touch()
    requests.put(None)
    assert held.result() and len(list(stream)) == 1


@pytest.mark.slow
def test_grpc_closes_connections_that_are_far_past_the_limit(start):
    fronts = start("--max-connections=4", grpc=True)
    crowd = [fronts.wire(fronts.grpc).sock for _ in range(4 + 16)]
    assert all(each.recv(1) for each in crowd)
    assert fronts.wire(fronts.grpc).has_ended()


def test_small_replies_that_are_never_read_stop_the_requests(plain):
    wire, model = plain.wire(), plain.native().model("m")
    wire.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    before = model.stats()["requests"]
    wire.send(message(INFER, zeros(60_000)) * 200)
    wait_for_memory(plain, 14 * 60_000, 2 * MiB)
    assert model.stats()["requests"] - before < 200
    assert {wire.reply().status for _ in range(200)} == {200}
    wait_for_memory(plain, 0, 1000)


def test_a_counter_does_not_fall_when_an_item_is_given_back(plain):
    tiny, name = plain.tiny(), 'queue_dequeued_total{queue="given-back"}'
    jobs = tiny.open_queue("given-back")
    tiny.enqueue(jobs, floats(1))
    tiny.items(take := tiny.start("dequeue", jobs))
    tiny.send("ack", take, 1)
    eventually(lambda: plain.metric(name) == 1)
    tiny.send("give_back", take, 0)
    wait_for_stats(plain.native().queue("given-back"), dequeued=0)
    assert plain.metric(name) == 1
    tiny.call("queue.delete", jobs)
