"""A call that nobody waits for any more stops running."""

import numpy as np
import pytest
import trio

import execsvc
from support.onnx_models import FOR_EVER, write_counter
from support.processes import Child
from support.waiting import eventually, in_background, wait_for_stats


@pytest.fixture
def counter(svc):
    """Afterwards it must fall idle, which an endless call does only if it was stopped."""
    m = svc.model("counter")
    yield m
    wait_for_stats(m, running=0, waiting=0)
    assert m.infer({"steps": np.array(3)})["count"] == 3


def test_a_token_stops_a_running_call(svc, counter):
    token = svc.cancel_token()
    call = in_background(counter.infer, FOR_EVER, cancel=token)
    wait_for_stats(counter, running=1)
    token.cancel()
    assert isinstance(call.exception(), execsvc.CancelledError)


def test_a_timeout_stops_a_running_call(counter):
    with pytest.raises(execsvc.DeadlineExceededError):
        counter.infer(FOR_EVER, timeout=0.05)


def test_cancelling_a_stream_stops_its_infer_node(svc, counter):
    s = svc.stream()
    s.infer(counter, FOR_EVER)
    wait_for_stats(counter, running=1)
    s.cancel()
    with pytest.raises(execsvc.CancelledError):
        s.sync()
    assert s.tensor(1).result(timeout=10) == 1


def test_a_nodes_deadline_stops_it(svc, counter):
    with pytest.raises(execsvc.DeadlineExceededError), svc.stream() as s:
        s.infer(counter, FOR_EVER, timeout=0.05)


def test_calls_that_wait_for_their_turn_are_cancelled_too(svc, counter):
    token = svc.cancel_token()
    calls = [in_background(counter.infer, FOR_EVER, cancel=token) for _ in range(8)]
    eventually(lambda: counter.stats()["waiting"])
    token.cancel()
    assert {type(call.exception()) for call in calls} == {execsvc.CancelledError}


@pytest.mark.sampled
def test_the_callers_death_stops_its_call(counter):
    def infer(model, inputs):
        model.infer(inputs)

    with Child(infer, counter, FOR_EVER) as child:
        wait_for_stats(counter, running=1)
        child.kill()


async def test_trio_cancellation_stops_a_running_call(target, counter):
    async with execsvc.aconnect(target) as svc:
        async with trio.open_nursery() as nursery:
            nursery.start_soon((await svc.model("counter")).infer, FOR_EVER)
            await trio.to_thread.run_sync(lambda: wait_for_stats(counter, running=1))
            nursery.cancel_scope.cancel()
        await trio.to_thread.run_sync(lambda: wait_for_stats(counter, running=0))


def test_a_running_call_does_not_keep_the_daemon_from_stopping(start_daemon, tmp_path):
    daemon = start_daemon("--grace=50ms", "--model", f"counter={write_counter(tmp_path)}")
    with execsvc.connect(daemon.unix) as svc:
        m = svc.model("counter")
        call = in_background(m.infer, FOR_EVER)
        wait_for_stats(m, running=1)
        assert daemon.stop() == 0
        assert isinstance(call.exception(), execsvc.UnavailableError)


def test_the_lowest_priority_gets_the_next_turn(svc, counter):
    tokens = [svc.cancel_token() for _ in range(2)]
    endless = [in_background(counter.infer, FOR_EVER, cancel=tokens[0])]
    wait_for_stats(counter, running=1)
    endless.append(in_background(counter.infer, FOR_EVER, priority=1, cancel=tokens[1]))
    wait_for_stats(counter, waiting=1)
    urgent = in_background(counter.infer, {"steps": np.array(2)}, priority=-1)
    wait_for_stats(counter, waiting=2)
    tokens[0].cancel()
    assert urgent.result()["count"] == 2
    for token in tokens:
        token.cancel()
    assert {type(call.exception()) for call in endless} == {execsvc.CancelledError}
