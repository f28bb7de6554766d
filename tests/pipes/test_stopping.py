"""Items that fail, queues that go away, and pipes that are cancelled or refused."""

import numpy as np
import pytest

import execsvc
from support.gates import new_queue
from support.item_strategies import assert_same
from support.pipes import example, poison, put, take, take_all
from support.serving import to_double
from support.waiting import in_background, wait_for_stats


def numbers_left_in(source):
    assert source.stats()["leased"] == 0
    return [source.dequeue(timeout=5)["number"] for _ in range(source.size())]


def test_failed_items_go_to_the_errors_queue_with_their_causes(start, queue, source, sink):
    bad = {
        "5000": poison(1),
        "missing the input 'mask'": {"ids": np.array([1]), "number": 2},
        "float64": example(3) | {"ids": np.ones(2)},
        "keep names 'number'": {"ids": np.array([1]), "mask": np.array([1])},
        "dict": "text",
    }
    errors = queue()
    put(source, (item for n, each in enumerate(bad.values()) for item in (example(n), each)))
    source.close()
    p = start(errors=errors)
    p.wait(timeout=20)
    assert take_all(sink) == list(range(5))
    for letter, (cause, item) in zip(errors.peek(10), bad.items(), strict=True):
        assert cause in letter.error
        assert_same(letter.item, item)
    assert (p.stats()["forwarded"], p.stats()["failed"]) == (5, 5)


def test_without_an_errors_queue_a_failed_item_stops_the_pipe_and_stays(start, source, sink, name):
    put(source, (poison(n) if n == 40 else example(n) for n in range(200)))
    source.close()
    with pytest.raises(execsvc.InvalidArgumentError, match=f"{name}.*5000"):
        start(name).wait(timeout=20)
    assert (sink.size(), sink.is_closed(), source.size()) == (40, False, 160)

    assert source.dequeue()["number"] == 40
    start(name).wait(timeout=20)
    assert take_all(sink) == [n for n in range(200) if n != 40]


def test_stopping_costs_the_items_in_flight_no_attempt(start, queue):
    source = queue(max_attempts=1)
    put(source, [poison(0), example(1)])
    with pytest.raises(execsvc.InvalidArgumentError):
        start(source=source).wait(timeout=20)
    assert numbers_left_in(source) == [0, 1]


def test_a_result_that_the_sink_refuses_is_a_failed_item(start, queue, source):
    errors, scalar = queue(), execsvc.Spec("int64", ())
    sink = queue(spec={"squares": execsvc.Spec("int64", (2,)), "total": scalar})
    put(source, [example(0), example(1, length=3), example(2)])
    source.close()
    start(sink=sink, errors=errors, keep=()).wait(timeout=20)
    assert [int(result["total"]) for result in sink] == [0, 8]
    assert numbers_left_in(errors) == [1]


def test_a_kept_field_may_not_hide_an_output(start, source):
    source.enqueue(example(0) | {"total": 1})
    with pytest.raises(execsvc.InvalidArgumentError, match="'total'"):
        start(keep=["total"]).wait(timeout=20)


def test_cancelling_at_a_full_sink_gives_the_rest_back_in_order(svc, start, queue, source):
    sink = queue(capacity=5)
    put(source, map(example, range(200)))
    p = start(sink=sink)
    waiting = in_background(p.wait)
    wait_for_stats(p, forwarded=5)
    p.cancel(timeout=20)
    assert isinstance(waiting.exception(), execsvc.CancelledError)
    assert p.name not in svc.pipes() and not sink.is_closed()
    assert take(sink, 5) + numbers_left_in(source) == list(range(200))
    assert sink.size() == 0


@pytest.mark.sampled
def test_cancelling_in_full_flow_neither_loses_nor_doubles(start, source, sink, name):
    put(source, map(example, range(1000)))
    source.close()
    for _ in range(30):
        start(name).cancel(timeout=20)
        assert source.size() + sink.size() == 1000
    start(name).wait(timeout=20)
    assert take_all(sink) == list(range(1000))


def test_cancelling_stops_the_run_under_way(svc, start, source):
    m = svc.model("doubler")
    source.enqueue({name: array[0, ...] for name, array in to_double(steps=2**62).items()})
    p = start(through=m, keep=())
    wait_for_stats(m, running=1)
    p.cancel(timeout=20)
    wait_for_stats(m, running=0)
    assert source.size() == 1


def test_a_failed_pipe_that_is_cancelled_no_longer_counts(svc, start, queue, source, sink):
    other = queue()
    other.enqueue(poison(0))
    failed, healthy = start(source=other), start()
    wait_for_stats(failed, state="failed")
    failed.cancel()
    source.close()
    healthy.wait(timeout=20)
    assert sink.is_closed()
    assert failed.name not in svc.pipes()


@pytest.mark.parametrize("end", ["close", "delete"])
def test_a_sink_that_ends_stops_the_pipe_and_the_items_stay(start, source, sink, end):
    p = start()
    getattr(sink, end)()
    put(source, map(example, range(5)))
    with pytest.raises(execsvc.Error, match=sink.name) as stop:
        p.wait(timeout=20)
    assert not isinstance(stop.value, execsvc.DeadlineExceededError)
    assert numbers_left_in(source) == list(range(5))


def test_a_deleted_errors_queue_stops_the_pipe_and_the_item_stays(start, queue, source):
    errors = queue()
    p = start(errors=errors)
    errors.delete()
    source.enqueue(poison(0))
    with pytest.raises(execsvc.NotFoundError, match=errors.name):
        p.wait(timeout=20)
    assert numbers_left_in(source) == [0]


@pytest.mark.parametrize("backlog", [2, 50, 300])
def test_a_deleted_source_ends_the_pipe_and_tells_the_sinks_readers(start, queue, source, backlog):
    sink = queue(capacity=2)
    put(source, map(example, range(backlog)))
    p = start(sink=sink)
    wait_for_stats(p, forwarded=2)
    source.delete()
    with pytest.raises(execsvc.AbortedError, match=source.name):
        take(sink, backlog + 1)
    with pytest.raises(execsvc.NotFoundError):
        p.wait(timeout=20)


def test_a_name_is_shared_only_by_the_same_pipe(start, queue, source, name):
    p = start(name)
    source.enqueue(example(0))
    wait_for_stats(p, forwarded=1)
    assert start(name).stats()["forwarded"] == 1
    with pytest.raises(execsvc.AlreadyExistsError, match=name):
        start(name, sink=queue())


def test_bad_arguments_start_nothing(svc, start, source, sink, name):
    for changes, cause in [
        ({"sink": source}, "different"),
        ({"errors": sink}, "different"),
        ({"sink": None}, "queue"),
        ({"source": "frames"}, "queue"),
        ({"through": "squarer"}, "svc.model"),
        ({"keep": 3}, "keep"),
        ({"keep": [3]}, "keep"),
    ]:
        with pytest.raises(execsvc.InvalidArgumentError, match=cause):
            start(name, **changes)
    with pytest.raises(execsvc.NotFoundError, match=name):
        svc.pipe(name)


def test_a_durable_pipe_refuses_an_errors_queue_that_is_not(svc, m, name):
    source, sink = (new_queue(svc, durable=True) for _ in range(2))
    with pytest.raises(execsvc.InvalidArgumentError, match="not durable"):
        svc.pipe(name, source=source, through=m, sink=sink, errors=new_queue(svc))
