"""Which ONNX runs stay on the daemon's loop."""

import time
from collections import deque

import numpy as np
import pytest

from execsvc_server.models.onnx import OnnxInstance
from execsvc_server.models.onnx_graph import shapes_decide_cost
from execsvc_server.runtime.jobs import Job
from support.onnx_models import write_counter, write_doubler, write_picker, write_scaler

ONE_ROW, TWO_ROWS = ({"x": np.ones((rows, 3), "f4")} for rows in (1, 2))


class Loop:
    """It has also the thread's clock, which says that each run takes `run_seconds`."""

    def __init__(self):
        self.hops = self.clock = self.run_seconds = 0
        self.due = deque()
        self.soon = self.due.append

    def in_thread(self, work, then):
        self.hops += 1
        work()
        then()

    def thread_time(self):
        self.clock += self.run_seconds
        return self.clock

    def turn(self):
        while self.due:
            self.due.popleft()()

    def start(self, instance, inputs):
        outcomes = []
        Job(
            instance.run(inputs), lambda outputs, error: outcomes.append(error or outputs)
        ).advance()
        return outcomes

    def hops_for(self, instance, *requests):
        hops = []
        for inputs in requests:
            before = self.hops
            assert type(self.start(instance, inputs)[0]) is dict
            self.turn()
            hops.append(self.hops - before)
        return hops


@pytest.fixture
def loop(monkeypatch):
    made = Loop()
    monkeypatch.setattr(time, "thread_time", made.thread_time)
    return made


def load(loop, path):
    return OnnxInstance(loop, "model", str(path), "cpu", 1)


def test_each_new_shape_is_first_timed_on_a_thread(loop, tmp_path):
    scaler = load(loop, write_scaler(tmp_path))
    assert loop.hops_for(scaler, ONE_ROW, ONE_ROW, TWO_ROWS, ONE_ROW, TWO_ROWS) == [1, 0, 1, 0, 0]


def test_a_shape_that_turns_slow_goes_back_to_the_thread(loop, tmp_path):
    scaler = load(loop, write_scaler(tmp_path))
    loop.hops_for(scaler, ONE_ROW)
    loop.run_seconds = 0.01
    assert loop.hops_for(scaler, ONE_ROW, ONE_ROW, ONE_ROW) == [0, 1, 1]


def test_the_loop_gets_a_turn_between_two_runs(loop, tmp_path):
    scaler = load(loop, write_scaler(tmp_path))
    loop.hops_for(scaler, ONE_ROW)
    first, second = loop.start(scaler, ONE_ROW), loop.start(scaler, ONE_ROW)
    assert first and not second
    loop.turn()
    assert second[0]["scaled"].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("write", "inputs"),
    [
        (write_counter, {"steps": np.array(1)}),
        (write_picker, {"words": np.array(["a"], object), "at": np.array([0])}),
    ],
)
def test_a_model_whose_cost_depends_on_values_never_runs_on_the_loop(loop, tmp_path, write, inputs):
    assert loop.hops_for(load(loop, write(tmp_path)), inputs, inputs, inputs) == [1, 1, 1]


def test_a_graph_is_trusted_only_if_all_of_it_is_understood(tmp_path):
    scaler = write_scaler(tmp_path)
    assert shapes_decide_cost(str(scaler))
    assert not shapes_decide_cost(str(write_doubler(tmp_path)))
    assert not shapes_decide_cost(str(tmp_path / "missing.onnx"))
    for content in (b"", b"\xff" * 20, b"not a model", scaler.read_bytes() + b"\xca\x01\x02\x0a\0"):
        scaler.write_bytes(content)
        assert not shapes_decide_cost(str(scaler))
