"""Cancelling nodes that are queued, waiting or running."""

import time
from pathlib import Path

import pytest

import execsvc
from support.gates import Gate, new_queue
from support.waiting import eventually


def test_cancelling_a_queued_node_spares_the_one_ahead_and_fails_the_one_behind(svc):
    out, token, s = new_queue(svc), svc.cancel_token(), svc.stream()
    ahead = Gate(svc, s)
    cancelled = s.enqueue(out, "never", cancel=token)
    behind = s.tensor(1)
    token.cancel()
    with pytest.raises(execsvc.CancelledError) as first:
        cancelled.result(timeout=10)
    ahead.open("finished")
    assert ahead.node.result() == "finished"
    with pytest.raises(execsvc.CancelledError) as follower:
        behind.result()
    assert str(follower.value.__cause__) == str(first.value)
    with pytest.raises(execsvc.CancelledError):
        s.sync()
    s.enqueue(out, "afterwards")
    assert out.dequeue(timeout=10) == "afterwards"


def test_a_nodes_deadline_covers_its_time_in_the_queue(svc):
    out, s = new_queue(svc), svc.stream()
    gate = Gate(svc, s)
    late = s.enqueue(out, "never", timeout=0.02)
    with pytest.raises(execsvc.DeadlineExceededError):
        late.result()
    gate.open()
    with pytest.raises(execsvc.DeadlineExceededError):
        s.sync()
    assert out.size() == 0


def test_cancelling_a_stream_ends_all_unfinished_nodes(svc):
    s = svc.stream()
    finished = s.tensor(1)
    gate = Gate(svc, s)
    queued = finished + 1
    s.cancel()
    for call in (gate.node.result, queued.result, s.sync):
        with pytest.raises(execsvc.CancelledError):
            call()
    gate.open("later")
    assert gate.queue.size() == 1
    assert (finished + 2).result() == 3


def test_cancelling_after_the_work_has_finished_changes_nothing(svc):
    token = svc.cancel_token()
    with svc.stream() as s:
        x = s.tensor(1, cancel=token)
        s.sync()
        token.cancel()
        s.cancel()
        assert (x + 1).result() == 2


def test_a_streams_token_cancels_present_and_later_nodes(svc):
    token = svc.cancel_token()
    s = svc.stream(cancel=token)
    Gate(svc, s)
    token.cancel()
    with pytest.raises(execsvc.CancelledError):
        s.sync()
    with pytest.raises(execsvc.CancelledError):
        s.tensor(1).result()


def test_cancelling_a_fetch_leaves_its_node_waiting(svc):
    token = svc.cancel_token()
    token.cancel()
    with svc.stream() as s:
        gate = Gate(svc, s)
        with pytest.raises(execsvc.CancelledError):
            gate.node.result(cancel=token)
        gate.open(1)
        assert gate.node.result() == 1


def test_cancelling_a_node_that_waits_for_another_stream_spares_that_stream(svc):
    with svc.stream() as source:
        gate = Gate(svc, source)
        user = svc.stream()
        user.run("negative", gate.node)
        user.cancel()
        with pytest.raises(execsvc.CancelledError):
            user.sync(timeout=10)
        gate.open(1)
        assert gate.node.result() == 1


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


@pytest.mark.slow
def test_a_kernel_that_cannot_stop_is_answered_at_once_and_keeps_only_its_own_stream(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        s, token = svc.stream(), svc.cancel_token()
        # NumPy multiplies float16 matrices without BLAS, so this one takes minutes.
        x = s.run("ones", (4000, 4000), dtype="float16")
        s.sync()
        idle = cpu_ticks(daemon.pid)
        product = s.run("matmul", x, x, cancel=token)
        eventually(lambda: cpu_ticks(daemon.pid) > idle + 10)
        started = time.monotonic()
        token.cancel()
        for call in (product.result, s.sync):
            with pytest.raises(execsvc.CancelledError):
                call(timeout=10)
        assert time.monotonic() - started < 5
        with pytest.raises(execsvc.DeadlineExceededError):
            s.tensor(1).result(timeout=0.05)
        other = svc.stream()
        assert other.run("all", other.run("ones", (2_000_000,))).result(timeout=10)
    daemon.kill()
