import contextlib
import os
import signal
import threading

import numpy as np
import pytest

import execsvc
from support.event_loops import on_both_loops
from support.processes import Child
from support.waiting import PATIENCE, eventually, in_background, wait_for_stats

ONE = {"x": np.ones(1)}


def double(inputs):
    return {"y": 2 * inputs["x"]}


class Held:
    def __init__(self):
        self.entered, self.released = threading.Event(), threading.Event()

    def __call__(self, inputs):
        self.entered.set()
        self.released.wait(PATIENCE)
        return double(inputs)


@contextlib.contextmanager
def serving(svc, name, model, config=None):
    token = svc.cancel_token()
    served = in_background(svc.serve, name, model, config, cancel=token)
    try:
        yield svc.model(name, timeout=PATIENCE)
    finally:
        token.cancel()
    assert isinstance(served.exception(), execsvc.CancelledError)


def serve_pid(target, name):
    try:
        execsvc.connect(target).serve(name, lambda inputs: {"pid": os.getpid()})
    except KeyboardInterrupt:
        print("interrupted")
        input()


@pytest.mark.parametrize("way", ["unix", "tcp"])
def test_an_object_serves_until_its_token_is_cancelled(daemon, name, way):
    with execsvc.connect(getattr(daemon, way)) as svc:
        with serving(svc, name, double) as model:
            x = np.arange(10**6)
            np.testing.assert_array_equal(model.infer({"x": x})["y"], 2 * x)
        assert name not in svc.models()
        with pytest.raises(execsvc.NotFoundError):
            model.infer(ONE)


def test_it_ends_with_its_timeout_or_its_client(svc, target, name):
    with pytest.raises(execsvc.DeadlineExceededError):
        svc.serve(name, double, timeout=0.05)
    with execsvc.connect(target) as other:
        served = in_background(other.serve, name, double)
        svc.model(name, timeout=PATIENCE)
    assert isinstance(served.exception(), execsvc.UnavailableError)
    assert name not in svc.models()


def test_a_cancelled_server_finishes_its_call_and_refuses_those_waiting(svc, name):
    held, token = Held(), svc.cancel_token()
    served = in_background(svc.serve, name, held, cancel=token)
    model = svc.model(name, timeout=PATIENCE)
    running = model.submit(ONE)
    assert held.entered.wait(PATIENCE)
    waiting = model.submit(ONE)
    token.cancel()
    held.released.set()
    assert running.result()["y"].tolist() == [2]
    with pytest.raises(execsvc.UnavailableError, match="no longer served"):
        waiting.result()
    assert isinstance(served.exception(), execsvc.CancelledError)


def test_a_call_past_run_timeout_ends_the_offer(svc, name):
    held = Held()
    served = in_background(svc.serve, name, held, {"run_timeout": 0.05})
    with pytest.raises(execsvc.UnavailableError, match="run_timeout"):
        svc.model(name, timeout=PATIENCE).infer(ONE)
    held.released.set()
    assert isinstance(served.exception(), execsvc.DeadlineExceededError)


@pytest.mark.slow
def test_processes_are_instances_and_the_name_goes_with_the_last(svc, target, name):
    with Child(serve_pid, target, name) as first, Child(serve_pid, target, name) as second:
        model = svc.model(name, timeout=PATIENCE)
        wait_for_stats(model, instances=2)
        first.kill()
        wait_for_stats(model, instances=1)
        assert model.infer({})["pid"] == second.pid
        second.process.send_signal(signal.SIGINT)
        second.expect("interrupted")
        eventually(lambda: name not in svc.models())


def test_an_operators_name_is_refused_even_while_unloaded(svc):
    svc.unload_model("scratch")
    for name in ("lab", "scratch"):
        with pytest.raises(execsvc.AlreadyExistsError, match="operator"):
            svc.serve(name, double)


def test_a_second_server_must_match_the_first(svc, name):
    with serving(svc, name, double, {"max_batch_size": 4}) as model:
        with pytest.raises(execsvc.AlreadyExistsError, match="max_batch_size=4"):
            svc.serve(name, double, {"max_batch_size": 8})
        with pytest.raises(execsvc.PermissionDeniedError):
            svc.unload_model(name)
        assert model.infer(ONE)["y"].tolist() == [2]


async def coroutine_model(inputs):
    return inputs


@pytest.mark.parametrize(
    ("model", "config", "cause"),
    [
        (object(), None, "has neither"),
        (Held, None, "pass an instance"),
        (coroutine_model, None, "aconnect"),
        (double, {"max_batch": 2}, "did you mean max_batch_size"),
        (double, {"instances": 2}, "several processes"),
        (double, {"max_batch_size": 2, "inputs": {"x": execsvc.Spec("f4", (3,))}}, "axis 0"),
    ],
)
def test_a_bad_offer_is_refused_and_leaves_no_name(svc, name, model, config, cause):
    with pytest.raises(execsvc.InvalidArgumentError, match=cause):
        svc.serve(name, model, config)
    assert name not in svc.models()


def test_a_generation_whose_server_leaves_fails_rather_than_ends(svc, name):
    stalled, closed = threading.Event(), threading.Event()

    class Patient:
        def generate(self, inputs, context):
            try:
                stalled.set()
                eventually(context.cancelled)
                yield from ()
            finally:
                closed.set()

    with serving(svc, name, Patient()) as model:
        reading = in_background(list, model.generate({}))
        assert stalled.wait(PATIENCE)
    assert isinstance(reading.exception(), execsvc.UnavailableError)
    assert closed.is_set()


@on_both_loops
async def test_an_async_models_methods_may_be_coroutines(loop, target, name):
    closed = []

    class Model:
        async def __call__(self, inputs):
            await loop.sleep(0)
            return double(inputs)

        async def generate(self, inputs, context):
            try:
                while True:
                    yield {"word": context.parameters["word"]}
            finally:
                await loop.sleep(0)
                closed.append(context.cancelled())

    async def serve():
        with pytest.raises(execsvc.CancelledError):
            await svc.serve(name, Model(), cancel=token)

    async def use():
        model = await svc.model(name, timeout=PATIENCE)
        assert (await model.infer(ONE))["y"].tolist() == [2]
        async with model.generate({}, {"word": "hi"}) as parts:
            assert (await anext(parts))["word"] == "hi"
        await loop.eventually(lambda: closed)
        token.cancel()

    async with execsvc.aconnect(target) as svc:
        token = svc.cancel_token()
        await loop.together(serve(), use())
        assert closed == [True]
        await loop.within(0.05, svc.serve(name, Model()))
        assert name not in await svc.models()
