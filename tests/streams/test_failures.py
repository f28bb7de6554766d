"""A failed node, the nodes behind it, and `sync`."""

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.waiting import eventually


def fail_on_bad_index(stream):
    return stream.run("take", np.arange(3), stream.tensor(np.array([99])), axis=0)


def fail_on_closed_queue(svc, stream):
    q = new_queue(svc)
    q.close()
    return stream.dequeue(q)


def error_of(call):
    with pytest.raises(execsvc.Error) as caught:
        call()
    return caught.value


def test_followers_fail_with_the_first_errors_type_and_have_it_as_their_cause(svc):
    s = svc.stream()
    ahead = s.tensor(1)
    failed = fail_on_bad_index(s)
    followers = [failed + 1, s.tensor(2)]
    first = error_of(failed.result)
    followers.append(s.run("ones", (2,)))
    assert type(first) is execsvc.InvalidArgumentError
    for follower in followers:
        error = error_of(follower.result)
        assert type(error) is type(error.__cause__) is type(first)
        assert str(error.__cause__) == str(first)
        assert follower.ready()
    assert ahead.result() == 1


def test_sync_raises_the_first_error_once_and_the_stream_then_works(svc):
    s = svc.stream()
    failed = fail_on_closed_queue(svc, s)
    fail_on_bad_index(s)
    assert type(error_of(s.sync)) is execsvc.QueueClosedError
    s.sync()
    assert (s.tensor(1) + 1).result() == 2
    assert type(error_of(failed.result)) is execsvc.QueueClosedError


def test_a_failed_handle_fails_nodes_that_use_it_after_the_sync(svc):
    s = svc.stream()
    failed = fail_on_bad_index(s)
    first = error_of(s.sync)
    assert str(error_of((failed + 1).result).__cause__) == str(first)


def test_a_poisoned_stream_never_fills_its_window(svc):
    s = svc.stream(in_flight=2)
    fail_on_closed_queue(svc, s)
    for _ in range(50):
        s.run("ones", (1,), timeout=10)
    assert type(error_of(s.sync)) is execsvc.QueueClosedError


def test_poisoned_queue_nodes_neither_take_nor_add(svc):
    q = new_queue(svc)
    q.enqueue("kept")
    s = svc.stream()
    fail_on_bad_index(s)
    s.dequeue(q)
    s.dequeue_batch(q, 1)
    s.enqueue(q, "never")
    error_of(s.sync)
    q.close()
    assert list(q) == ["kept"]


def test_a_failure_reaches_only_streams_that_use_its_handle(svc):
    source, user, bystander = svc.stream(), svc.stream(), svc.stream()
    gate = Gate(svc, source)
    used = user.run("negative", gate.node)
    gate.queue.close(error="camera unplugged")
    error = error_of(used.result)
    assert type(error) is execsvc.AbortedError
    assert "camera unplugged" in str(error.__cause__)
    assert type(error_of(user.sync)) is execsvc.AbortedError
    assert bystander.tensor(3).result() == 3
    bystander.sync()


def test_a_clean_exit_raises_the_streams_error(svc):
    with pytest.raises(execsvc.QueueClosedError), svc.stream() as s:
        fail_on_closed_queue(svc, s)


def test_an_exception_in_the_block_cancels_the_stream(svc):
    with pytest.raises(ZeroDivisionError), svc.stream() as s:
        gate = Gate(svc, s)
        raise ZeroDivisionError
    assert type(error_of(gate.node.result)) is execsvc.CancelledError
    gate.open("later")
    assert gate.queue.dequeue(timeout=0) == "later"
    svc.sync()


def test_a_sync_that_times_out_leaves_the_nodes_running(svc):
    with svc.stream() as s:
        gate = Gate(svc, s)
        for sync in (s.sync, svc.sync):
            with pytest.raises(execsvc.DeadlineExceededError):
                sync(timeout=0.01)
        gate.open(4)
        assert gate.node.result() == 4


def test_client_sync_combines_and_clears_the_errors_of_all_streams(svc):
    streams = [svc.stream() for _ in range(3)]
    fail_on_bad_index(streams[0])
    healthy = streams[1].run("sum", streams[1].run("ones", (1_000_000,)))
    fail_on_closed_queue(svc, streams[2])
    combined = error_of(svc.sync)
    kinds = [type(error) for error in combined.errors]
    assert kinds == [execsvc.InvalidArgumentError, execsvc.QueueClosedError]
    assert all(str(error) in str(combined) for error in combined.errors)
    assert healthy.ready()
    assert [s.tensor(1).result() for s in streams] == [1, 1, 1]


def test_client_sync_reports_a_stream_that_nobody_holds(svc):
    fail_on_bad_index(svc.stream())
    svc.ping()
    assert type(error_of(svc.sync)) is execsvc.InvalidArgumentError
    svc.sync()


def test_client_sync_ignores_other_clients(svc, target):
    with execsvc.connect(target) as other:
        error_of(fail_on_bad_index(other.stream()).result)
        svc.sync()
        error_of(other.sync)


def test_known_shapes_that_do_not_fit_raise_at_the_call(svc):
    with svc.stream() as s:
        x = s.tensor(np.ones((2, 3)))
        with pytest.raises(execsvc.InvalidArgumentError, match=r"matmul.*2, 3"):
            x @ x
        assert (x @ x.T).result().shape == (2, 2)


def test_shapes_that_depend_on_data_fail_at_the_node(svc):
    s = svc.stream()
    gate = Gate(svc, s)
    product = gate.node @ gate.node
    gate.open(np.ones((2, 3)))
    with pytest.raises(execsvc.InvalidArgumentError, match=r"matmul.*2, 3"):
        product.result()


def test_an_unknown_op_or_attribute_is_named_at_the_call(svc):
    with svc.stream() as s:
        with pytest.raises(execsvc.Error, match="frobnicate"):
            s.run("frobnicate", np.ones(2))
        with pytest.raises(execsvc.InvalidArgumentError, match="axes"):
            s.run("sum", np.ones(2), axes=0)


def test_a_handle_of_another_client_is_refused(svc, target):
    with execsvc.connect(target) as other, svc.stream() as s:
        foreign = other.stream().tensor(1)
        with pytest.raises(execsvc.InvalidArgumentError, match=r"client|connection"):
            s.run("negative", foreign)


@pytest.mark.slow
def test_an_output_past_the_memory_limit_fails_alone(start_daemon):
    daemon = start_daemon("--max-memory", "8MiB", "--max-shared-memory", "0")
    with execsvc.connect(daemon.unix) as svc:
        s = svc.stream()
        s.run("add", np.ones((100_000, 1), "u1"), np.ones((1, 100_000), "u1"))
        with pytest.raises(execsvc.ResourceExhaustedError, match=r"max.memory"):
            s.sync()
        kept = s.run("ones", (5 * 2**20,), dtype="uint8")
        s.run("ones", (5 * 2**20,), dtype="uint8")
        with pytest.raises(execsvc.ResourceExhaustedError):
            s.sync()
        del kept
        eventually(lambda: svc.stats()["memory"]["used"] < 2**20)
        assert s.run("all", s.run("ones", (5 * 2**20,), dtype="uint8")).result()


@pytest.mark.slow
def test_a_tensor_that_fits_the_memory_limit_can_be_fetched(start_daemon):
    with execsvc.connect(start_daemon("--max-memory", "8MiB").tcp) as svc:
        assert svc.stream().run("ones", (5 * 2**20,), dtype="uint8").result().all()
