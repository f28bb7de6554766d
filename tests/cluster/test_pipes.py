"""Pipes whose queues, model or function are on different workers."""

import contextlib
import pickle

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.item_strategies import assert_same
from support.pipes import put
from support.waiting import PATIENCE, eventually, in_background, wait_for_stats


@pytest.fixture
def here(cluster):
    with execsvc.connect(cluster.leader.unix) as svc:
        yield svc


@pytest.fixture
def source(here, name):
    return here.worker("worker-1").queue(f"{name}.in")


@pytest.fixture
def there(here):
    return here.worker("worker-2")


@contextlib.contextmanager
def serving(svc, name, model):
    over = svc.cancel_token()
    host = in_background(svc.serve, name, model, {"max_batch_size": 1}, cancel=over)
    try:
        yield svc.model(name, timeout=PATIENCE)
    finally:
        over.cancel()
        assert isinstance(host.exception(), execsvc.CancelledError)


def everything(queue):
    with queue.reader() as reader:
        return list(reader)


def test_items_cross_in_order_and_the_sink_closes_with_the_source(here, there, source, name):
    sink = there.queue(name, capacity=50)
    pipe = here.pipe(name, source=source, sink=sink)
    sizes = [3] * 300 + [0, 40_000, 3_000_000, 5, 32_767, 32_768] + [30_000] * 300
    items = [{"x": np.full(size, n % 256, "u1"), "n": n} for n, size in enumerate(sizes)]
    put(source, items)
    source.close()
    assert_same(everything(sink), items)
    pickle.loads(pickle.dumps(pipe)).wait(timeout=PATIENCE)
    expected = {"state": "finished", "forwarded": len(items), "sink_worker": "worker-2"}
    assert expected.items() <= pipe.stats().items()
    assert name in here.worker("worker-1").pipes()


@on_both_loops
async def test_the_async_client_makes_one_too(loop, cluster, name):
    async with execsvc.aconnect(cluster.leader.unix) as svc:
        source = await (await svc.worker("worker-1")).queue(name, spec=execsvc.Spec("int64", (1,)))
        sink = await svc.queue(name)
        twice = svc.function(lambda x: x * 2, name=name)
        pipe = await svc.pipe(name, source=source, through=twice, sink=sink)
        await source.enqueue(np.array([21]))
        await source.close()
        await pipe.wait()
        assert await sink.dequeue() == [42]
        assert (await sink.stats())["closed"]


def test_a_full_sink_holds_the_source_back_and_cancelling_doubles_nothing(
    here, there, source, name
):
    sink = there.queue(name, capacity=4)
    put(source, range(100))
    pipe = here.pipe(name, source=source, sink=sink)
    wait_for_stats(sink, size=4, waiting_enqueues=1)
    assert pipe.stats()["in_flight"] <= 8
    assert sink.dequeue() == 0
    wait_for_stats(sink, size=4, waiting_enqueues=1)
    pipe.cancel()
    assert sink.stats()["waiting_enqueues"] == 0
    source.close()
    sink.close()
    assert (everything(sink), everything(source)) == ([1, 2, 3, 4], list(range(5, 100)))


def test_ids_and_priorities_are_kept_and_equal_ids_are_not_dropped(here, there, name):
    source = here.queue(name, order="priority", dedupe_window=0)
    sink = there.queue(name, order="priority")
    sink.enqueue("between", priority=2)
    for priority in (1, 3.5):
        source.enqueue(priority, id="same", priority=priority)
    source.close()
    here.pipe(name, source=source, sink=sink).wait(timeout=PATIENCE)
    assert [(each.id, each.priority) for each in sink.peek(3)] == [
        ("same", 1),
        (None, 2),
        ("same", 3.5),
    ]


def test_the_error_of_the_source_is_passed_on(here, there, source, name):
    sink = there.queue(name)
    source.enqueue(1)
    source.close(error="the camera broke")
    with pytest.raises(execsvc.AbortedError, match="the camera broke"):
        here.pipe(name, source=source, sink=sink).wait(timeout=PATIENCE)
    assert sink.dequeue(timeout=0) == 1
    with pytest.raises(execsvc.AbortedError, match="the camera broke"):
        sink.dequeue(timeout=0)


def test_deleting_the_source_ends_a_pipe_that_waits_for_room(here, there, source, name):
    sink = there.queue(name, capacity=2)
    put(source, range(3))
    pipe = here.pipe(name, source=source, sink=sink)
    wait_for_stats(sink, waiting_enqueues=1)
    source.delete()
    with pytest.raises(execsvc.NotFoundError):
        pipe.wait(timeout=PATIENCE)
    assert "deleted" in sink.stats()["error"]


@pytest.mark.parametrize(
    ("end", "error"), [("close", execsvc.QueueClosedError), ("delete", execsvc.NotFoundError)]
)
def test_a_sink_that_ends_stops_the_pipe_and_items_stay(here, there, source, name, end, error):
    sink = there.queue(name)
    pipe = here.pipe(name, source=source, sink=sink)
    getattr(sink, end)()
    put(source, range(5))
    with pytest.raises(error, match="worker-2"):
        pipe.wait(timeout=PATIENCE)
    source.close()
    assert everything(source) == list(range(5))


def test_the_sink_closes_with_the_last_of_its_pipes_wherever_they_run(here, there, name):
    sink = there.queue(name)
    sources = [here.worker(f"worker-{n}").queue(f"{name}.in") for n in (0, 2, 1)]
    pipes = [here.pipe(name, source=each, sink=sink) for each in sources]
    dropped = here.pipe(f"{name}.more", source=here.queue(f"{name}.more"), sink=sink)
    dropped.cancel()
    for source, pipe in zip(sources, pipes, strict=True):
        assert not sink.stats()["closed"]
        source.close()
        pipe.wait(timeout=PATIENCE)
    assert sink.stats()["closed"]


@pytest.mark.parametrize("worker", ["worker-0", "worker-1"])
def test_an_item_that_the_sink_cannot_take_goes_to_errors(here, there, source, name, worker):
    sink = there.queue(name, spec=execsvc.Spec("int64", (1,)))
    errors = here.worker(worker).queue(f"{name}.bad")
    put(source, [np.array([1]), "text", np.array([2])])
    source.close()
    pipe = here.pipe(name, source=source, sink=sink, errors=errors)
    pipe.wait(timeout=PATIENCE)
    assert [each[0] for each in everything(sink)] == [1, 2]
    assert name in errors.peek(1)[0].error
    assert errors.dequeue(timeout=0) == "text"
    assert not errors.stats()["closed"]
    assert pipe.stats()["failed"] == 1


@pytest.mark.parametrize("worker", ["worker-0", "worker-1"])
def test_a_function_of_any_worker_runs_on_the_way(here, there, name, worker):
    spec = {"x": execsvc.Spec("int64", (2,)), "n": execsvc.Spec("int64", ())}
    source, sink = here.worker("worker-1").queue(name, spec=spec), there.queue(name)
    twice = here.worker(worker).function(lambda item: {"y": item["x"] * 2}, name=name)
    here.pipe(name, source=source, through=twice, sink=sink, keep=("n",))
    put(source, [{"x": np.array([n, 1]), "n": n} for n in range(200)])
    source.close()
    assert [(each["n"], *each["y"]) for each in everything(sink)] == [
        (n, 2 * n, 2) for n in range(200)
    ]


@pytest.mark.parametrize("worker", ["worker-1", "worker-2"])
def test_a_model_of_any_worker_runs_on_the_way(here, there, source, name, worker):
    def negate(inputs):
        if (inputs["x"] == 13).any():
            raise ValueError("unlucky")
        return {"y": -inputs["x"]}

    host, sink, errors = here.worker(worker), there.queue(name), there.queue(f"{name}.bad")
    with serving(host, name, negate) as model:
        pipe = here.pipe(name, source=source, through=model, sink=sink, keep="n", errors=errors)
        put(source, [{"x": np.full(n * 500, n), "n": n} for n in range(20)])
        wait_for_stats(pipe, forwarded=19, failed=1)
    source.enqueue({"x": np.full(10_000, 20), "n": 20})
    source.close()
    eventually(lambda: name in (pipe.stats()["waiting_for"] or ""))
    with serving(host, name, negate):
        expected = [{"y": np.full(n * 500, -n), "n": n} for n in range(21) if n != 13]
        assert_same(everything(sink), expected)
    assert "unlucky" in errors.peek(1)[0].error


def test_a_pipe_on_one_daemon_needs_nothing_in_between_either(here, name):
    source, sink = here.queue(f"{name}.in"), here.queue(name)
    put(source, range(10))
    source.close()
    here.pipe(name, source=source, sink=sink)
    assert everything(sink) == list(range(10))


def test_bad_pipes_are_refused(here, there, source, svc, name):
    sink = there.queue(name)
    with pytest.raises(execsvc.InvalidArgumentError, match="keep needs through"):
        here.pipe(name, source=source, sink=sink, keep=("n",))
    with pytest.raises(execsvc.InvalidArgumentError, match="different queues"):
        here.pipe(name, source=source, sink=sink, errors=sink)
    with pytest.raises(execsvc.NotFoundError, match="another daemon's"):
        here.pipe(name, source=source, sink=svc.queue(name))
    sink.delete()
    with pytest.raises(execsvc.NotFoundError, match="worker-2"):
        here.pipe(name, source=source, sink=sink)


def test_a_snapshot_says_which_worker_a_pipe_waits_for(here, there, name):
    source, sink = here.queue(name), there.queue(name, capacity=1)
    put(source, range(3))
    pipe = here.pipe(name, source=source, sink=sink)
    wait_for_stats(sink, waiting_enqueues=1)
    (row,) = [each for each in here.inspect()["pipes"] if each["name"] == name]
    assert "worker-2" in row["reason"]
    pipe.cancel()
