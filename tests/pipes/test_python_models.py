"""A pipe through a model.py, whose worker may fail in ways that an ONNX model cannot."""

import contextlib

import pytest

import execsvc
from support.daemons import DaemonProcess
from support.gates import new_queue
from support.pipes import put

SHOUTER = """
import os
from pathlib import Path

import execsvc


class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        words = inputs["word"].tolist()
        marker = Path(__file__).with_name("crashed")
        if "crash once" in words and not marker.exists():
            marker.touch()
            os._exit(1)
        if "crash" in words:
            os._exit(1)
        if "raise" in words:
            raise ValueError("a rude word")
        if "unavailable" in words:
            raise execsvc.UnavailableError("no such dictionary")
        return {"loud": [word.upper() for word in words], "raw": [word.encode() for word in words]}
"""


@pytest.fixture(scope="module")
def shouting_daemon(tmp_path_factory):
    path = tmp_path_factory.mktemp("shouter") / "model.py"
    path.write_text(SHOUTER)
    with DaemonProcess(f"--model=shouter={path}") as daemon:
        yield daemon
        assert "internal error" not in daemon.log
        with contextlib.suppress(pytest.fail.Exception):
            daemon.check_log()  # The model's own tracebacks belong there.


@pytest.fixture
def shout(shouting_daemon, name):
    """Pipes the words. Returns the results, and the causes of the failures by word."""

    def shout(*words):
        source, sink, errors = (new_queue(svc) for _ in range(3))
        put(source, ({"word": word} for word in words))
        source.close()
        m = svc.model("shouter")
        svc.pipe(name, source=source, through=m, sink=sink, errors=errors).wait(timeout=40)
        return list(sink), {letter.item["word"]: letter.error for letter in errors.peek(10)}

    with execsvc.connect(shouting_daemon.unix) as svc:
        svc.load_model("shouter", {"max_batch_size": 4})
        yield shout


def loud(results):
    return [str(result["loud"]) for result in results]


@pytest.mark.slow
def test_text_and_bytes_come_out_as_one_example(shout):
    results, _ = shout("é", "b\0")
    assert loud(results) == ["É", "B\0"]
    assert [result["raw"] for result in results] == ["é".encode(), b"b\0"]


def test_an_item_that_raises_fails_alone(shout):
    results, causes = shout("a", "raise", "b", "unavailable", "c")
    assert loud(results) == ["A", "B", "C"]
    assert "a rude word" in causes["raise"] and "no such dictionary" in causes["unavailable"]


@pytest.mark.slow
def test_a_worker_that_dies_once_costs_no_item(shout):
    results, causes = shout("a", "crash once", "b")
    assert (loud(results), causes) == (["A", "CRASH ONCE", "B"], {})


@pytest.mark.slow
def test_an_item_that_kills_every_worker_is_set_aside(shout):
    results, causes = shout("a", "crash", "b", "c")
    assert loud(results) == ["A", "B", "C"]
    assert "lost its instance" in causes["crash"]
