"""A function offered as a model."""

import contextlib

import numpy as np
import pytest

import execsvc
from execsvc import CancelledError, DeadlineExceededError, InternalError, InvalidArgumentError
from support.event_loops import on_both_loops
from support.functions import Counted, endless, slow_input
from support.processes import Child
from support.waiting import in_background


def doubled(inputs):
    return {"y": inputs["x"] * 2}


def rows(count):
    return {"x": np.arange(count * 2.0).reshape(count, 2)}


def assert_doubles(outputs, count):
    np.testing.assert_array_equal(outputs["y"], rows(count)["x"] * 2)


@contextlib.contextmanager
def served(svc, name, function, **config):
    stop = svc.cancel_token()
    serving = in_background(svc.serve, name, function, config, cancel=stop)
    try:
        yield svc.model(name, timeout=20)
    finally:
        stop.cancel()
        assert isinstance(serving.exception(), CancelledError)


def test_batches_of_any_size_are_traced_on_demand(svc, name):
    python = Counted(doubled)
    with served(svc, name, svc.function(python), max_batch_size=8) as model:
        sizes = [1, 2, 3, 11, 1, 5] * 10
        for size, pending in [(size, model.submit(rows(size))) for size in sizes]:
            assert_doubles(pending.result(), size)
        batches = model.stats()["batch_sizes"]
    assert python.traces == len(batches) < sum(batches.values())


def serve_doubler(target, name):
    svc = execsvc.connect(target, keep_alive=None)
    svc.serve(name, svc.function(lambda inputs: {"y": inputs["x"] * 2}))


def test_known_signature_needs_no_trip_to_its_author(daemon, svc, name):
    with Child(serve_doubler, daemon.unix, name) as author:
        model = svc.model(name, timeout=20)
        assert_doubles(model.infer(rows(2)), 2)
        author.freeze()
        assert_doubles(model.infer(rows(2), timeout=20), 2)
        new = model.submit(rows(3))
        author.thaw()
        assert_doubles(new.result(), 3)


def test_function_from_the_library_has_only_its_own_signatures(svc, other, name):
    other.function(doubled, name=name).trace(rows(1))
    with served(svc, name, svc.get_function(name), max_batch_size=4) as model:
        for pending in [model.submit(rows(1)) for _ in range(10)]:
            assert_doubles(pending.result(), 1)
        with pytest.raises(InvalidArgumentError, match="not traced for"):
            model.infer(rows(2))


def test_bad_request_fails_alone(svc, name):
    f = svc.function(lambda inputs: {"y": inputs["x"][inputs["i"]]})
    with served(svc, name, f) as model:
        for _ in range(2):  # In its author, and then in the daemon.
            with pytest.raises(InvalidArgumentError, match="out of bounds"):
                model.infer(rows(2) | {"i": np.array([5])})
        assert model.infer(rows(2) | {"i": np.array([1])})["y"].tolist() == [[2, 3]]
    svc.sync()


def test_served_function_must_return_a_dict(svc, name):
    with served(svc, name, svc.function(lambda inputs: inputs["x"])) as model:
        for _ in range(2):
            with pytest.raises(InternalError, match="must return a dict"):
                model.infer(rows(1))


@pytest.mark.parametrize("limit", ["timeout", "run_timeout"])
def test_run_that_nobody_waits_for_stops(svc, name, limit):
    slow = {"x": slow_input()}
    f = svc.function(
        lambda inputs: doubled(inputs) if "quick" in inputs else {"y": endless(**inputs)}
    )
    quick = rows(1) | {"quick": np.ones(1)}
    config = {"run_timeout": 1} if limit == "run_timeout" else {}
    with served(svc, name, f.trace(slow).trace(quick), **config) as model:
        with pytest.raises(DeadlineExceededError):
            model.infer(slow, timeout=None if config else 0.3)
        assert_doubles(model.infer(quick, timeout=20), 1)


@on_both_loops
async def test_async_client_serves_and_pipes_a_function(loop, daemon, name):
    async with execsvc.aconnect(daemon.unix) as svc:
        f, stop = svc.function(doubled, name=name), svc.cancel_token()

        async def serve():
            with pytest.raises(CancelledError):
                await svc.serve(name, f, cancel=stop)

        async def use():
            model = await svc.model(name, timeout=20)
            for size in (1, 2, 1):
                assert_doubles(await model.infer(rows(size)), size)
            stop.cancel()

        await loop.together(serve(), use())
        source = await svc.queue(name, spec={"x": execsvc.Spec("f8", (3, 2))})
        sink = await svc.queue(f"{name}-out")
        pipe = await svc.pipe(name, source=source, through=f, sink=sink)
        await source.enqueue(rows(3))
        assert_doubles(await sink.dequeue(), 3)
        await pipe.cancel()
