"""HTTP itself: framing, limits and status codes."""

import gzip
import json
import select
import socket
import zlib

import pytest

import execsvc
from http_front.wire import message, rows
from support.waiting import eventually

INFER = "/v2/models/scaler/infer"
BODY = json.dumps(rows([[1, 1, 1]])).encode()
CHUNKED = message(INFER, headers=["Transfer-Encoding: chunked"], method="POST")


def promising(length, *headers, path=INFER):
    return message(path, headers=[f"Content-Length: {length}", *headers], method="POST")


@pytest.fixture
def start(start_daemon, scaler):
    def start(*flags, auth=None):
        flags += ("--http=127.0.0.1:0", f"--model=scaler={scaler}")
        started = start_daemon(*flags, env={"EXECSVC_AUTH": auth} if auth else None)
        started.wait_for_log("model 'scaler' is ready")
        return started

    return start


def test_pipelined_requests_are_answered_in_order(wire):
    asked = [[message(INFER, rows([[n, 0, 0]])), message("/v2"), message("/no")] for n in range(60)]
    wire.send(b"".join(each for three in asked for each in three))
    for n in range(60):
        assert wire.reply().data["scaled"] == [n, 0, 0]
        assert [wire.reply().status, wire.reply().status] == [200, 404]


def test_many_pipelined_health_checks_are_all_answered(wire):
    wire.send(message("/v2/health/live") * 1000)
    assert {wire.reply().status for _ in range(1000)} == {200}


def test_requests_before_a_broken_one_are_still_answered(wire):
    wire.send(message(INFER, BODY) + b"nonsense\r\n\r\n")
    assert [wire.reply().status, wire.reply().status] == [200, 400]
    assert wire.has_ended()


def test_a_request_may_come_byte_by_byte(wire):
    for byte in message(INFER, BODY):
        wire.send(bytes([byte]))
    assert wire.reply().data["scaled"] == [1, 2, 3]


def test_a_chunked_body_may_have_extensions_and_trailers(wire):
    chunks = b"".join(b"%x;a=b\r\n%s\r\n" % (len(each), each) for each in (BODY[:9], BODY[9:]))
    for _ in range(2):
        reply = wire.send(CHUNKED + chunks + b"0\r\nExpect: nothing\r\n\r\n").reply()
        assert reply.data["scaled"] == [1, 2, 3]


def test_the_connection_closes_when_the_client_asks_or_speaks_http_1_0(connect):
    old, closing = connect(), connect()
    kept = old.ask(INFER, BODY, ["Connection: keep-alive"], version="1.0")
    assert kept.headers["connection"] == "keep-alive"
    assert old.ask(INFER, BODY, version="1.0").status == 200 and old.has_ended()
    assert closing.ask(INFER, BODY, ["Connection: close"]).status == 200 and closing.has_ended()


def test_head_has_no_body(wire):
    status, headers = wire.send(message("/v2", method="HEAD")).head()
    assert status == 200 and int(headers["content-length"]) == len(wire.ask("/v2").body)


def test_continue_comes_after_the_answers_before_it(wire):
    wire.send(message(INFER, BODY) + promising(len(BODY), "Expect: 100-continue"))
    assert [wire.reply().status, wire.head()[0]] == [200, 100]
    assert wire.send(BODY).reply().status == 200


@pytest.mark.parametrize(
    ("sent", "status", "said"),
    [
        (message("/nowhere"), 404, "/nowhere"),
        (message(INFER), 405, "takes POST"),
        (message("/v2", b""), 405, "takes GET"),
        (message("/v2/models/unknown/infer", BODY), 404, "no model named 'unknown'"),
        (message("/v2/models/unknown/ready"), 404, "no model named 'unknown'"),
        (message("/v2/models/..%2Fscaler/infer", BODY), 404, "no model named '../scaler'"),
        (message("/v2/models/scaler/versions/2/infer", BODY), 404, "version 1, not 2"),
        (message("/v2/models/scaler/versions/new/infer", BODY), 400, "whole number"),
        (message("/v2/repository/index", {"ready": 1}), 400, "true or false"),
        (message("/v2", headers=["Long: " + "a" * 40_000]), 431, "32768 bytes"),
        (b"GET /v2 HTTP/1.1\r\nEndless: " + b"a" * 1_000_000, 431, "32768 bytes"),
        (CHUNKED + b"0\r\nEndless: " + b"a" * 1_000_000, 431, "32768 bytes"),
        (promising(2**30, "Expect: 100-continue"), 413, "max_request_bytes"),
        (CHUNKED + b"900000\r\n" + bytes(0x900000), 413, "max_request_bytes"),
        (promising(3, "Transfer-Encoding: chunked"), 400, "not valid HTTP"),
        (promising(3, "Content-Length: 4"), 400, "not valid HTTP"),
        (promising(3, path="/v2/health/live"), 400, "no body"),
        (CHUNKED + b"zz\r\n", 400, "not valid HTTP"),
        (message(INFER, BODY, ["Content-Encoding: br"]), 415, "gzip"),
        (message(INFER, BODY, ["Expect: more"]), 417, "100-continue"),
        (message(INFER, BODY, ["Content-Encoding: gzip"]), 400, "not gzip"),
        (message(INFER, gzip.compress(BODY)[:-9], ["Content-Encoding: gzip"]), 400, "cut short"),
        (message("/v2", version="2.0"), 505, "HTTP/1.1"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_each_refusal_has_its_status_and_reason(wire, sent, status, said):
    reply = wire.send(sent).reply()
    assert (reply.status, said in reply.error) == (status, True), reply.error


def test_a_request_that_is_cut_short_is_refused(wire):
    wire.send(message(INFER, BODY)[:-5]).sock.shutdown(socket.SHUT_WR)
    assert "before it was complete" in wire.reply().error


def test_names_are_percent_decoded_and_a_query_is_ignored(wire):
    assert wire.ask("/v2/models/%73cal%65r?verbose=1").json["name"] == "scaler"


def test_a_gzip_body_may_have_several_members(wire):
    body = gzip.compress(BODY[:20]) + gzip.compress(b"") * 20_000 + gzip.compress(BODY[20:])
    assert wire.ask(INFER, body, ["Content-Encoding: gzip"]).data["scaled"] == [1, 2, 3]


def test_an_over_compressed_body_is_refused_and_its_memory_returned(wire, svc):
    before = svc.stats()["memory"]["used"]
    reply = wire.ask(INFER, zlib.compress(bytes(2**25), 1), ["Content-Encoding: deflate"])
    assert reply.status == 413 and "once decompressed" in reply.error
    eventually(lambda: svc.stats()["memory"]["used"] <= before)


@pytest.mark.parametrize(
    ("accepted", "used"),
    [("br, gzip", "gzip"), ("gzip;q=0.5, deflate", "deflate"), ("gzip;q=0", None), ("br", None)],
)
def test_a_response_is_compressed_as_the_client_prefers(wire, accepted, used):
    reply = wire.ask(INFER, rows([[1, 1, 1]] * 200), [f"Accept-Encoding: {accepted}"])
    assert reply.headers.get("content-encoding") == used
    body = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[used](reply.body)
    assert json.loads(body)["outputs"][0]["data"] == [1, 2, 3] * 200


def test_bodies_count_against_max_memory_until_their_client_leaves(start, connect):
    small = start("--max-memory=8MiB")
    holder = connect(small).send(promising(6 * 2**20, "Expect: 100-continue"))
    assert holder.head()[0] == 100
    refused = connect(small).send(promising(6 * 2**20)).reply()
    assert refused.status == 503 and "max_memory" in refused.error
    holder.close()
    with execsvc.connect(small.unix) as svc:
        eventually(lambda: svc.stats()["memory"]["used"] == 0)


@pytest.mark.slow
def test_a_secret_guards_all_but_health_and_model_control_is_off(start, connect):
    secret = "a-secret-of-some-length"
    guarded, bearer = start(auth=secret), [f"Authorization: Bearer {secret}"]
    assert connect(guarded).ask("/v2/health/ready").status == 200
    for headers in ([], ["Authorization: Bearer wrong"]):
        for path, body in ((INFER, BODY), ("/metrics", None)):
            assert connect(guarded).ask(path, body, headers).status == 401
    wire = connect(guarded)
    for action in ("load", "unload"):
        reply = wire.ask(f"/v2/repository/models/scaler/{action}", b"", bearer)
        assert reply.status == 403 and "--model-control" in reply.error
    assert wire.ask(INFER, BODY, bearer).status == 200


@pytest.mark.slow
def test_a_slow_sender_gets_408_and_an_idle_client_stays(connect):
    idle, stalled, trickling = connect(), connect(), connect()
    stalled.send(b"GET /v2 HT")
    trickling.send(promising(100))
    for _ in range(40):
        if select.select([trickling.sock], [], [], 0.5)[0]:
            break
        trickling.send(b" ")
    assert [stalled.reply().status, trickling.reply().status] == [408, 408]
    assert idle.ask(INFER, BODY).status == 200


def test_requests_that_repeat_a_head_keep_their_own_bodies(wire):
    for n in range(5):
        assert wire.ask(INFER, rows([[n, 0, 0]])).data["scaled"] == [n, 0, 0]
    assert wire.ask(INFER.replace("scaler", "scalar"), rows([[5, 0, 0]])).status == 404
    assert wire.ask(INFER, rows([[6, 0, 0]])).data["scaled"] == [6, 0, 0]


def test_empty_lines_after_a_body_are_never_taken_for_part_of_it(wire):
    for _ in range(3):
        assert wire.send(message(INFER, BODY) + b"\r\n\r\n").reply().data["scaled"] == [1, 2, 3]


def test_a_body_that_looks_like_the_last_request_is_only_a_body(wire):
    usual = message(INFER, BODY)
    assert wire.send(usual).reply().status == 200
    assert wire.send(promising(len(usual), "Expect: 100-continue")).head()[0] == 100
    assert wire.send(usual).reply().status == 400
