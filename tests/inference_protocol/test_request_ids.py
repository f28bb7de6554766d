"""Ids in replies, in the log and in a trace."""

import json
import re

import pytest

from inference_protocol.both import INFER, call, failure_of, json_n, request_n
from inference_protocol.model import FAIL
from support.waiting import eventually


def logged(fronts, id):
    return json.loads(fronts.wait_for_log(rf'.*"request": ?"{re.escape(id)}".*')[0])


def test_a_given_id_is_echoed_on_its_own_reply_only(plain):
    wire = plain.wire()
    for id in ("one", "two"):
        assert wire.ask(INFER, json_n(1), [f"X-Request-Id: {id}"]).headers["x-request-id"] == id
    assert "x-request-id" not in wire.ask(INFER, json_n(1)).headers
    plain.gate.touch()
    events = wire.ask("/v2/models/m/generate_stream", {"n": 1}, ["x-request-id: three"])
    assert events.headers["x-request-id"] == "three"
    done = call(plain.channel(), "ModelInfer", request_n(1), metadata=[("x-request-id", "four")])
    assert dict(done.trailing_metadata())["x-request-id"] == "four"


def test_an_id_is_cut_and_made_safe(plain):
    reply = plain.wire().ask("/v2", None, ["X-Request-Id: <é>" + "a" * 500])
    assert reply.headers["x-request-id"] == "____" + "a" * 124
    reply = plain.wire().ask(INFER, json_n(FAIL, id="a\r\nSet-Cookie: b"))
    assert "set-cookie" not in reply.headers and reply.headers["x-request-id"].startswith("a_")


def test_a_failure_is_logged_under_the_id_that_the_client_sees(plain):
    reply = plain.wire().ask(INFER, json_n(FAIL, id="from-the-body"))
    record = logged(plain, reply.headers["x-request-id"])
    assert (record["request"], record["level"]) == ("from-the-body", "WARNING")
    assert "told to fail" in record["message"] and record["client"].startswith("http client")
    assert logged(plain, plain.wire().ask("/nowhere").headers["x-request-id"])["level"] == "DEBUG"
    plain.wire().ask("/v2", None, ["Origin: null", "X-Request-Id: refused-early"])
    assert "403" in logged(plain, "refused-early")["message"]


def test_so_is_a_failed_grpc_call(plain):
    failure_of(plain.channel(), "ModelInfer", request_n(FAIL, id="from-the-message"))
    record = logged(plain, "from-the-message")
    assert record["level"] == "WARNING" and record["client"].startswith("grpc client")
    made = dict(failure_of(plain.channel(), "ModelInfer").trailing_metadata())["x-request-id"]
    assert logged(plain, made)["level"] == "DEBUG"


def test_a_trace_has_a_span_for_each_request(plain):
    tiny, spans = plain.tiny(), {}
    trace = tiny.call("trace.start")["id"]
    plain.wire().ask(INFER, json_n(1, id="over-http"))
    call(plain.channel(), "ModelInfer", request_n(1, id="over-grpc"))

    def both_are_in():
        for _track, name, _began, _ended, args in tiny.call("trace.read", trace)["events"]:
            spans[name] = args
        return {"POST /v2/models/NAME/infer", "ModelInfer"} <= spans.keys()

    eventually(both_are_in, describe=spans.copy)
    assert spans["POST /v2/models/NAME/infer"] == {
        "model": "m",
        "request": "over-http",
        "status": 200,
    }
    assert spans["ModelInfer"] == {"model": "m", "request": "over-grpc"}


@pytest.mark.slow
def test_a_run_of_failures_gives_only_a_few_warnings(start):
    fronts = start("--log-level=debug", "--max-client-memory=1MiB")
    wire = fronts.wire()
    for number in range(40):
        wire.ask(INFER, json_n(2**20, id=f"r{number}", parameters={"binary_data_output": True}))
    fronts.wait_for_log("request=r39")
    assert fronts.log.count("failed with 503") == 40
    assert 10 <= fronts.log.count("WARNING HTTP") < 40
