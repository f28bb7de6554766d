"""Requests that meet in a model's queue."""

import time

import pytest

import execsvc
from http_front.served import DROP_A_ROW, RAISE
from http_front.wire import message, rows
from support.onnx_models import write_counter
from support.waiting import wait_for_stats


@pytest.fixture
def together(connect, busy, puppet):
    def send(*bodies, waiting=None):
        with busy():
            wires = [connect().submit("puppet", body) for body in bodies]
            wait_for_stats(puppet, waiting=waiting or len(bodies))
        return [wire.reply() for wire in wires]

    return send


def test_s29_bad_requests_fail_alone(together):
    good = [rows([[n]]) for n in range(6)]
    malformed, raising, *rest = together(b"{", rows([[RAISE]]), *good, waiting=7)
    assert malformed.status == 400
    assert raising.status == 400 and "told to raise" in raising.error
    assert [each.data["doubled"] for each in rest] == [[2 * n] for n in range(6)]
    assert [each.data["rows"] for each in together(*good)] == [[6]] * 6


def test_s30_no_batch_passes_the_limit(together):
    *small, large = together(*[rows([[1]] * 5)] * 3, rows([[n] for n in range(20)]))
    assert [each.data["rows"] for each in small] == [[5] * 5] * 3
    assert max(large.data["rows"]) <= 8 and large.data["sum"] == list(range(20))


def test_s31_each_request_gets_its_own_shape_and_outputs(together):
    narrow = rows([[1, 2, 3]], outputs=[{"name": "sum"}])
    wide = rows([[1, 2, 3, 4, 5]], outputs=[{"name": "doubled"}])
    assert [each.data for each in together(narrow, wide)] == [
        {"sum": [6]},
        {"doubled": [2, 4, 6, 8, 10]},
    ]


def test_s32_missing_rows_are_an_error_with_both_counts(together):
    bad, *rest = together(rows([[DROP_A_ROW]]), *[rows([[n]]) for n in range(3)])
    assert bad.status == 500 and "3 rows" in bad.error and "4 rows" in bad.error
    assert [each.data["sum"] for each in rest] == [[0], [1], [2]]


def test_s33_abandoned_requests_never_run(connect, busy, puppet, wire):
    with busy():
        batches = puppet.stats()["batches"]
        for _ in range(100):
            assert wire.infer("puppet", rows([[1]], parameters={"timeout": 1})).status == 504
        for round in range(10):
            body = rows([[1]], parameters={"timeout": 10**9 * (round % 2)})
            leaving = [connect().submit("puppet", body) for _ in range(10)]
            wait_for_stats(puppet, waiting=10)
            for each in leaving:
                each.close()
            wait_for_stats(puppet, waiting=0)
    for n in range(20):
        assert wire.infer("puppet", rows([[n]])).data["sum"] == [n]
    assert puppet.stats()["batches"] == batches + 21


def test_leaving_is_noticed_behind_a_full_pipeline(busy, puppet, wire):
    with busy():
        wire.send(message("/v2/models/puppet/infer", rows([[1]])) * 40)
        wait_for_stats(puppet, waiting=1)
        wire.close()
        wait_for_stats(puppet, waiting=0)


def test_s34_a_deadline_passes_in_the_queue(busy, puppet, wire):
    with busy():
        began = time.monotonic()
        reply = wire.infer("puppet", rows([[1]], parameters={"timeout": 100_000}))
        assert 0.1 <= time.monotonic() - began < 2
        assert reply.status == 504 and "0.1 s" in reply.error
        assert puppet.stats()["waiting"] == 0


def test_s35_overload_is_shed_while_health_is_answered(connect, busy, puppet, wire):
    with busy():
        queued = [connect().submit("puppet", rows([[n]])) for n in range(10)]
        wait_for_stats(puppet, waiting=10)
        excess = [connect().submit("puppet", rows([[1]])) for _ in range(190)]
        assert wire.ask("/v2/health/ready").status == 200
        for reply in (each.reply() for each in excess):
            assert reply.status == 503 and "max_queue" in reply.error
    assert [each.reply().data["sum"] for each in queued] == [[n] for n in range(10)]


def test_refused_clients_may_leave_or_ask_again(connect, busy, puppet):
    with busy():
        queued = [connect().submit("puppet", rows([[1]])) for _ in range(10)]
        wait_for_stats(puppet, waiting=10)
        staying = connect()
        for _ in range(3):  # Each that leaves gives its descriptor to the next.
            leaving = connect()
            assert [each.infer("puppet", rows([[1]])).status for each in (leaving, staying)] == [
                503
            ] * 2
            leaving.close()
        assert staying.ask("/v2/health/ready").status == 200
        assert staying.infer("puppet", rows([[1]])).status == 503
    assert {each.reply().status for each in queued} == {200}
    assert staying.infer("puppet", rows([[7]])).data["sum"] == [7]


def test_a_crowd_that_was_refused_is_answered_when_it_asks_again(connect, busy, puppet):
    crowd = [connect() for _ in range(150)]
    with busy():
        queued = [connect().submit("puppet", rows([[1]])) for _ in range(10)]
        wait_for_stats(puppet, waiting=10)
        for _ in range(3):
            asked = [each.submit("puppet", rows([[1]])) for each in crowd]
            assert {each.reply().status for each in asked} == {503}
    assert {each.reply().status for each in queued} == {200}
    assert all(each.infer("puppet", rows([[7]])).data["sum"] == [7] for each in crowd)


def test_level_one_goes_first(together):
    late, urgent = [rows([[1]] * n, parameters={"priority": p}) for n, p in ((6, 3), (7, 1))]
    # The single row has the middle level, and joins whichever batch is formed first.
    replies = together(late, rows([[1]], parameters={"priority": 2}), urgent)
    assert [each.data["rows"][0] for each in replies] == [6, 8, 8]


@pytest.mark.slow
def test_a_request_that_outlasts_the_grace_is_answered(start_daemon, connect, tmp_path):
    daemon = start_daemon(
        "--grace=50ms", "--http=127.0.0.1:0", f"--model=counter={write_counter(tmp_path)}"
    )
    endless = {"inputs": [{"name": "steps", "datatype": "INT64", "shape": [], "data": [2**62]}]}
    with execsvc.connect(daemon.unix) as svc:
        counter = svc.model("counter")
        wire = connect(daemon).submit("counter", endless)
        wait_for_stats(counter, running=1)
    assert daemon.stop() == 0
    assert wire.reply().status == 503
