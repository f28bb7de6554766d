"""Triton's generate and generate_stream."""

import json

import pytest

from http_front.wire import message, rows
from support.waiting import eventually, wait_for_stats

WHOLE, STREAM = "/v2/models/talker/generate", "/v2/models/talker/generate_stream"
ENDLESS = {"text_input": "a" * 100_000, "times": 10**9}


def events(reply):
    assert reply.headers["content-type"].startswith("text/event-stream")
    *found, rest = reply.body.split(b"\n\n")
    assert rest == b""
    return [json.loads(each.removeprefix(b"data: ")) for each in found]


def test_generate_joins_the_parts(wire):
    reply = wire.ask(WHOLE, {"id": "7", "text_input": "a bé", "parameters": {"times": 2}})
    assert reply.json == {
        "model_name": "talker",
        "model_version": "1",
        "id": "7",
        "text_output": "a bé a bé ",
        "letters": [1, 2, 1, 2],
    }


@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_each_part_is_an_event(wire, version):
    parts = events(wire.ask(STREAM, {"text_input": "a bc"}, version=version))
    assert [(each["text_output"], each["letters"]) for each in parts] == [("a ", 1), ("bc ", 2)]


def test_a_stream_may_be_empty_and_the_connection_goes_on(wire):
    assert events(wire.ask(STREAM, {"text_input": ""})) == []
    assert wire.ask("/v2").status == 200


def test_a_failure_is_a_status_at_first_and_an_event_later(wire):
    early = wire.ask(STREAM, {"text_input": "fail"})
    assert early.status == 400 and "told to fail" in early.error
    first, last = events(wire.ask(STREAM, {"text_input": "one fail"}))
    assert first["text_output"] == "one " and "told to fail" in last["error"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({}, "missing the input 'text_input'"),
        ({"text_input": 3}, "input 'text_input' is BYTES"),
        ({"text_input": "a", "seed": 2**70}, "'seed' is too large"),
        ({"text_input": "a", "parameters": []}, "must be an object"),
        (ENDLESS, "use generate_stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_prompt_is_told_why(wire, body, said):
    reply = wire.ask(WHOLE, body)
    assert reply.status == 400 and said in reply.error


def test_a_model_that_only_infers_has_one_part(wire):
    assert wire.ask("/v2/models/scaler/generate", {"x": [1, 1, 1]}).json["scaled"] == [1, 2, 3]
    reply = wire.ask("/v2/models/echo/generate_stream", {"a": "text", "b": [1, 2.5]})
    assert [(each["a"], each["b"]) for each in events(reply)] == [("text", [1, 2.5])]


def test_a_timeout_ends_a_stream(wire):
    reply = wire.ask(STREAM, {"text_input": "a", "times": 10**9, "timeout": 500_000})
    assert "timed out" in events(reply)[-1]["error"]


@pytest.mark.slow
def test_a_slow_reader_stalls_only_its_own_stream_and_leaving_ends_it(connect, svc):
    talker, slow, other = svc.model("talker"), connect(), connect()
    assert slow.send(message(STREAM, ENDLESS)).head()[0] == 200

    def stalled():
        before = talker.stats()["parts"]
        assert len(events(other.ask(STREAM, {"text_input": "a", "times": 20}))) == 20
        return talker.stats()["parts"] == before + 20

    eventually(stalled)
    assert other.infer("scaler", rows([[1, 1, 1]])).status == 200
    chunks = slow.chunks()
    assert all(len(next(chunks)) > 100_000 for _ in range(200))
    slow.close()
    wait_for_stats(talker, generating=0)


def test_a_ragged_input_is_refused_however_deep_it_is(wire):
    for depth in range(300, 1000, 50):
        body = b'{"a": [1, %s%s]}' % (b"[" * depth, b"]" * depth)
        assert wire.ask("/v2/models/echo/generate", body).status == 400
