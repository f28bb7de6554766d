"""Order, parallel streams, windows and submission modes."""

import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.waiting import eventually


def test_nodes_run_in_order_whether_cheap_or_costly(svc):
    out = new_queue(svc)
    sizes = [1, 500_000, 2, 3, 400_000, 300_000, 4] * 3
    with svc.stream() as s:
        for size in sizes:
            s.enqueue(out, s.run("sum", s.run("ones", (size,))))
    assert out.dequeue_batch(len(sizes), timeout=0).tolist() == sizes


def test_a_chain_far_longer_than_in_flight_completes(svc):
    with svc.stream(in_flight=4) as s:
        x = s.tensor(np.int64(0))
        for _ in range(1000):
            x = x + 1
        assert x.result() == 1000


def test_a_handle_is_not_ready_until_the_nodes_ahead_have_run(svc):
    with svc.stream() as s:
        gate = Gate(svc, s)
        y = s.tensor(np.ones((2, 3), "f4")) * 2
        with pytest.raises(execsvc.DeadlineExceededError):
            y.result(timeout=0.02)
        assert not y.ready()
        assert (y.shape, y.dtype) == ((2, 3), np.float32)
        assert "pending" in repr(y)
        assert "pending" in repr(gate.node)
        gate.open()
        eventually(y.ready)
        assert y.result(timeout=0).tolist() == [[2] * 3] * 2


def test_a_waiting_stream_does_not_hold_up_another(svc):
    with svc.stream() as held, svc.stream() as free:
        gate = Gate(svc, held)
        assert free.run("add", np.arange(2), 1).result(timeout=10).tolist() == [1, 2]
        assert not gate.node.ready()
        gate.open()


@pytest.mark.slow
def test_waiting_nodes_hold_no_threads(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        q = new_queue(svc)
        threads = len(os.listdir(f"/proc/{daemon.pid}/task"))
        handles = [svc.stream().dequeue(q) for _ in range(100)]
        eventually(lambda: q.stats()["waiting_dequeues"] == 100)
        assert len(os.listdir(f"/proc/{daemon.pid}/task")) == threads
        q.enqueue_batch(np.arange(100))
        assert [int(handle) for handle in handles] == list(range(100))


def test_run_blocks_once_in_flight_nodes_are_unfinished(svc):
    with ThreadPoolExecutor() as pool, svc.stream(in_flight=3) as s:
        gate = Gate(svc, s)
        x = s.tensor(1) + 1
        with pytest.raises(execsvc.DeadlineExceededError, match="in_flight"):
            s.run("negative", x, timeout=0)
        fourth = pool.submit(s.run, "negative", x)
        assert not wait([fourth], 0.05).done
        gate.open()
        assert fourth.result(10).result() == -2


def test_run_blocks_once_in_flight_bytes_are_unfinished(svc):
    array = np.zeros(600_000, "u1")
    with svc.stream(in_flight_bytes=1_000_000) as s:
        gate = Gate(svc, s)
        s.tensor(array, timeout=10)
        with pytest.raises(execsvc.DeadlineExceededError):
            s.tensor(array, timeout=0.05)
        gate.open()
        assert s.tensor(array + 1, timeout=10).result().sum() == array.size


def test_a_tensor_larger_than_in_flight_bytes_goes_alone(svc):
    array = np.arange(100_000)
    with svc.stream(in_flight_bytes=1000) as s:
        handles = [s.tensor(array + offset) for offset in range(3)]
        assert [handle.result()[-1] for handle in handles] == [99_999, 100_000, 100_001]


def test_a_token_ends_the_wait_for_room_and_leaves_the_stream_alone(svc):
    with svc.stream(in_flight=1) as s:
        gate = Gate(svc, s)
        token = svc.cancel_token()
        with ThreadPoolExecutor() as pool:
            blocked = pool.submit(s.tensor, 1, cancel=token)
            token.cancel()
            assert isinstance(blocked.exception(10), execsvc.CancelledError)
        gate.open(7)
        assert gate.node.result() == 7


@pytest.mark.parametrize("option", [{"in_flight": 0}, {"in_flight_bytes": -1}, {"cancel": True}])
def test_a_bad_stream_option_is_named(svc, option):
    with pytest.raises(execsvc.InvalidArgumentError, match=next(iter(option))):
        svc.stream(**option)


def test_a_handle_from_another_stream_is_waited_for(svc):
    with svc.stream() as first, svc.stream() as second:
        gate = Gate(svc, first)
        doubled = second.run("multiply", gate.node, 2)
        behind = second.tensor(0)
        with pytest.raises(execsvc.DeadlineExceededError):
            behind.result(timeout=0.02)
        gate.open(np.arange(3))
        assert doubled.result().tolist() == [0, 2, 4]


def test_a_handle_keeps_its_stream_alive(svc):
    q = new_queue(svc)
    pending = svc.stream().dequeue(q)
    gc.collect()
    svc.ping()
    q.enqueue(np.int64(20))
    assert (pending + 1).result(timeout=10) == 21


def test_a_clean_exit_waits_and_its_handles_stay_valid(svc):
    with svc.stream() as s:
        total = s.run("sum", s.run("ones", (2_000_000,)))
    assert total.ready()
    del s
    assert total.result() == 2_000_000
    assert svc.stream().run("negative", total).result() == -2_000_000


def test_a_synchronous_stream_waits_for_each_result(svc):
    q = new_queue(svc)
    with ThreadPoolExecutor() as pool, svc.stream(asynchronous=False) as s:
        call = pool.submit(s.dequeue, q)
        eventually(lambda: q.stats()["waiting_dequeues"])
        assert not wait([call], 0.05).done
        q.enqueue(5)
        assert call.result(10).ready()


def test_a_synchronous_stream_raises_at_the_call_and_goes_on(svc):
    with svc.stream(asynchronous=False) as s:
        with pytest.raises(execsvc.DeadlineExceededError):
            s.dequeue(new_queue(svc), timeout=0.01)
        assert s.run("add", np.int64(1), 1).result() == 2


@pytest.mark.slow
def test_only_a_stream_without_streaming_enqueue_waits_for_the_daemon(start_daemon):
    daemon = start_daemon()
    with ThreadPoolExecutor() as pool, execsvc.connect(daemon.unix) as svc:
        q = new_queue(svc)
        streaming, accepting = svc.stream(), svc.stream(streaming_enqueue=False)
        os.kill(daemon.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        pool.submit(streaming.run, "ones", (2,)).result(5)
        call = pool.submit(accepting.dequeue, q)
        assert not wait([call], 0.1).done
        os.kill(daemon.pid, signal.SIGCONT)
        assert not call.result(10).ready()
