"""Requests that wait: priorities, deadlines, overload, and callers that give up."""

import time

import pytest

import execsvc
from support.event_loops import on_both_loops
from support.item_strategies import assert_same
from support.onnx_models import write_doubler
from support.processes import Child
from support.serving import WHEN_FULL, configured, counting_batches, doubled, kept_busy, to_double
from support.waiting import wait_for_stats

ENDLESS = to_double(steps=2**62)


@pytest.fixture
def m(svc):
    return configured(svc, "doubler")


def assert_only_new_requests_run(m):
    """Abandoned ones are endless, so one that ran would hold these up."""
    for n in range(20):
        assert_same(m.infer(to_double(n), timeout=10), doubled(to_double(n)))


@pytest.mark.parametrize("how", ["timeout", "cancel", "token", "disconnect"])
def test_abandoned_requests_are_skipped(svc, daemon, m, how):
    with counting_batches(m) as runs:
        with kept_busy(m), execsvc.connect(daemon.unix) as other:
            token, theirs = other.cancel_token(), other.model("doubler")
            limits = {"timeout": {"timeout": 0.2}, "token": {"cancel": token}}.get(how, {})
            calls = [theirs.submit(ENDLESS, **limits) for _ in range(200)]
            if how != "timeout":
                wait_for_stats(m, waiting=200)
            if how == "cancel":
                for call in calls:
                    call.cancel()
            elif how == "disconnect":
                other.close()
            elif how == "token":
                token.cancel()
            for call in calls:
                with pytest.raises(execsvc.Error):
                    call.result()
            wait_for_stats(m, waiting=0)
        assert_only_new_requests_run(m)
    assert runs == {1: 21}


@pytest.mark.slow
def test_the_requests_of_a_killed_client_are_skipped(m):
    def flood(model, inputs):
        [model.submit(inputs) for _ in range(200)][-1].result()

    with kept_busy(m), Child(flood, m, ENDLESS) as child:
        wait_for_stats(m, waiting=200)
        child.kill()
        wait_for_stats(m, waiting=0)
    assert_only_new_requests_run(m)


def test_a_deadline_behind_a_long_call_fails_on_time_and_never_runs(m):
    with counting_batches(m) as runs:
        with kept_busy(m):
            began = time.monotonic()
            with pytest.raises(execsvc.DeadlineExceededError):
                m.infer(to_double(rows=5), timeout=0.1)
            assert 0.1 <= time.monotonic() - began < 1.5
        m.infer(to_double())
    assert runs == {1: 2}


def test_one_deadline_covers_waiting_and_running(m):
    with kept_busy(m):
        call = m.submit(ENDLESS, timeout=0.3)
    with pytest.raises(execsvc.DeadlineExceededError):
        call.result()
    wait_for_stats(m, running=0, waiting=0)


def test_the_configured_timeout_limits_waiting_but_not_running(svc):
    m = configured(svc, "doubler", timeout=0.2)
    with kept_busy(m):
        with pytest.raises(execsvc.DeadlineExceededError, match=r"timeout of 0\.2 s"):
            m.infer(to_double())
        assert (m.stats()["running"], m.stats()["waiting"]) == (1, 0)


def test_a_caller_who_leaves_a_running_batch_does_not_spoil_it(svc):
    m = configured(svc, "doubler", max_batch_size=2, **WHEN_FULL)
    with counting_batches(m) as runs:
        leaver, stayer = m.submit(to_double(steps=200_000)), m.submit(to_double(7), timeout=20)
        wait_for_stats(m, waiting=0)
        leaver.cancel()
        assert_same(stayer.result(), doubled(to_double(7)))
    assert runs == {2: 1}


def test_excess_requests_are_shed_at_once(svc):
    m = configured(svc, "doubler", max_queue=10)
    with kept_busy(m):
        calls = [m.submit(to_double(n)) for n in range(200)]
        for call in calls[10:]:
            with pytest.raises(execsvc.ResourceExhaustedError, match="max_queue is 10"):
                call.result()
        assert m.stats()["waiting"] == 10
        svc.ping(timeout=5)
    for n, call in enumerate(calls[:10]):
        assert_same(call.result(), doubled(to_double(n)))


@pytest.mark.slow
def test_shed_and_abandoned_requests_give_their_memory_back(start_daemon, tmp_path):
    limits = ("--max-memory", "32MiB", "--max-shared-memory", "32MiB")
    daemon = start_daemon(f"--model=doubler={write_doubler(tmp_path)}", *limits)
    megabyte = to_double(width=2**18)
    for target in (daemon.unix, daemon.tcp):
        with execsvc.connect(target) as svc:
            m = configured(svc, "doubler", max_queue=4)
            with kept_busy(m):
                for _ in range(100):
                    m.submit(megabyte, timeout=10).cancel()
                held = [m.submit(megabyte) for _ in range(4)]
                for _ in range(100):
                    with pytest.raises(execsvc.ResourceExhaustedError, match="max_queue"):
                        m.infer(megabyte, timeout=10)
            assert_same(held[-1].result(), doubled(megabyte))
            for _ in range(50):
                m.submit(megabyte, timeout=10)  # Its reply is never read.
                assert_same(m.infer(megabyte, timeout=10), doubled(megabyte))


@pytest.mark.parametrize(("default", "urgent"), [(0, -1), (5, 0)])
def test_an_urgent_request_of_another_shape_goes_first(svc, default, urgent):
    m = configured(svc, "doubler", priority=default)
    with kept_busy(m):
        earlier = m.submit(ENDLESS)
        later = m.submit(to_double(width=5), urgent, timeout=10)
        wait_for_stats(m, waiting=2)
    assert_same(later.result(), doubled(to_double(width=5)))
    earlier.cancel()


def test_a_submitted_request_gives_its_outcome_again_and_again(m):
    good, bad = m.submit(to_double()), m.submit({})
    for _ in range(2):
        assert_same(good.result(), doubled(to_double()))
        with pytest.raises(execsvc.InvalidArgumentError, match="missing"):
            bad.result()
        good.cancel()


def test_a_submitted_request_has_its_own_copy_of_the_inputs(m):
    request = to_double(width=2**20)
    with kept_busy(m):
        call = m.submit(request)
        request["x"][:] = 0
    assert_same(call.result(), doubled(to_double(width=2**20)))


def test_a_reply_that_came_in_time_can_be_read_after_the_deadline(m):
    call = m.submit(to_double(), timeout=0.3)
    with pytest.raises(execsvc.DeadlineExceededError):
        m.infer(to_double(width=1, steps=2**62), timeout=0.35)
    assert_same(call.result(), doubled(to_double()))


@on_both_loops
async def test_the_async_face_submits_cancels_and_loads(target, loop):
    async with execsvc.aconnect(target) as svc:
        await svc.load_model("doubler", {"max_batch_size": 4})
        m = await svc.model("doubler")
        endless = await m.submit(ENDLESS)
        await loop.wait_for_stats(m, running=1)
        calls = [await m.submit(to_double(n)) for n in range(8)]
        endless.cancel()
        with pytest.raises(execsvc.CancelledError):
            await endless.result()
        for n, call in reversed(list(enumerate(calls))):
            assert_same(await call.result(), doubled(to_double(n)))
        await svc.unload_model("doubler")
        assert (await m.stats())["state"] == "unloaded"
