"""A daemon follows its repository, and no request fails for it."""

import contextlib
import http.client
import json
import shutil
import threading
import time
import uuid

import pytest

import execsvc
from support.repositories import QUICK_POLL, factor_of, multiplier, python_multiplier
from support.waiting import eventually, in_background, wait_for_stats

LOADING_SECONDS = 2


def first_version(watched, name):
    watched.repository.add(name, 1)
    return watched.svc.model(name, timeout=20)


def let_it_look(watched):
    """Return once the daemon has acted on all that was there before."""
    first_version(watched, f"marker-{uuid.uuid4().hex}")


def failures(watched, name):
    return watched.daemon.log.count(f"model {name!r} failed to load")


def test_versions_and_models_are_followed_as_they_come_change_and_go(watched, name):
    repository, _, svc = watched
    model = first_version(watched, name)
    repository.add(name, 2)
    eventually(lambda: factor_of(model) == 2)
    repository.write(f"{name}/2/model.onnx", multiplier(20))
    eventually(lambda: factor_of(model) == 20)
    repository.write(f"{name}/config.pbtxt", "max_batch_size: 7")
    wait_for_stats(model, max_batch_size=7)
    repository.remove(f"{name}/2")
    eventually(lambda: factor_of(model) == 1)
    repository.remove(name)
    eventually(lambda: name not in svc.models())
    repository.add(name, 3)
    assert factor_of(svc.model(name, timeout=20)) == factor_of(model) == 3


def test_a_broken_version_is_tried_once_and_holds_up_no_other(watched, name):
    repository = watched.repository
    repository.write(f"{name}/config.toml", "versions = 'all'")
    model = first_version(watched, name)
    repository.write(f"{name}/2/model.onnx", "junk")
    watched.daemon.wait_for_log(f"{name}' failed to load.*2/model.onnx")
    repository.add(name, 3)
    wait_for_stats(model, versions=(1, 3))
    assert "2/model.onnx" in model.stats()["error"]
    let_it_look(watched)
    assert failures(watched, name) == 1
    repository.add(name, 2)
    wait_for_stats(model, versions=(1, 2, 3), error=None)


def test_a_version_that_is_spoilt_in_place_goes_on_serving(watched, name):
    watched.repository.add(name, 2)
    model = first_version(watched, name)
    watched.repository.write(f"{name}/2/model.onnx", "junk")
    eventually(lambda: model.stats()["error"])
    let_it_look(watched)
    assert (factor_of(model), failures(watched, name)) == (2, 1)


@pytest.mark.parametrize("text", ["max_batch_size = -1", "pad = { z = 0 }"])
def test_a_broken_configuration_leaves_the_last_good_one_in_force(watched, name, text):
    model = first_version(watched, name)
    watched.repository.write(f"{name}/config.toml", text)
    eventually(lambda: model.stats()["error"])
    let_it_look(watched)
    assert (factor_of(model), failures(watched, name)) == (1, 1)
    watched.repository.write(f"{name}/config.toml", "max_batch_size = 3")
    wait_for_stats(model, max_batch_size=3, error=None)


def test_a_new_model_that_is_broken_reports_its_cause(watched, name):
    watched.repository.write(f"{name}/1/model.onnx", "junk")
    watched.daemon.wait_for_log(f"{name}' failed to load")
    with pytest.raises(execsvc.InvalidArgumentError, match="onnxruntime cannot load"):
        watched.svc.model(name)


def test_an_unloaded_model_is_left_alone(watched, name):
    model = first_version(watched, name)
    watched.svc.unload_model(name)
    watched.repository.add(name, 2)
    let_it_look(watched)
    assert model.stats()["state"] == "unloaded"


@pytest.mark.slow
def test_litter_and_other_versions_do_not_reload_a_version(watched, name, tmp_path):
    starts = tmp_path / "starts"
    setup = f"open({str(starts)!r}, 'a').write('.')"
    watched.repository.write(f"{name}/config.toml", "versions = 'all'")
    watched.repository.write(f"{name}/1/model.py", python_multiplier(1, setup))
    model = watched.svc.model(name, timeout=20)
    for litter in (".model.py.swp", "model.py~", "__pycache__/model.pyc"):
        watched.repository.write(f"{name}/1/{litter}", "")
    watched.repository.add(name, 2)
    wait_for_stats(model, versions=(1, 2))
    assert starts.read_text() == "."


@pytest.mark.slow
def test_a_file_is_not_loaded_while_it_grows(repository, start_daemon):
    repository.add("net", 1)
    daemon = start_daemon(*repository.flags, "--model-poll", "0.4")
    with execsvc.connect(daemon.unix) as svc:
        model, content = svc.model("net"), multiplier(2)
        (repository.root / "net/2").mkdir()
        with open(repository.root / "net/2/model.onnx", "wb", buffering=0) as file:
            for byte in content:
                file.write(bytes([byte]))
                time.sleep(1.3 / len(content))  # A slow copy, which spans three looks.
        eventually(lambda: factor_of(model) == 2)
    assert "failed to load" not in daemon.log


@pytest.mark.slow
def test_models_outlast_a_repository_that_cannot_be_read(repository, tmp_path, start_daemon):
    repository.add("net", 1)
    (tmp_path / "second").mkdir()
    daemon = start_daemon(*repository.flags, "--model-repository", tmp_path / "second", *QUICK_POLL)
    with execsvc.connect(daemon.unix) as svc:
        model = svc.model("net")
        away = repository.root.rename(tmp_path / "away")
        daemon.wait_for_log("cannot read the model_repository")
        shutil.copytree(away / "net", tmp_path / "second/net")
        daemon.wait_for_log("second/net has the same name as")
        assert factor_of(model) == 1


@contextlib.contextmanager
def native_caller(daemon):
    with execsvc.connect(daemon.unix) as svc:
        model = svc.model("net")
        yield lambda: factor_of(model)


@contextlib.contextmanager
def http_caller(daemon):
    with execsvc.connect(daemon.unix) as svc:
        [address] = eventually(lambda: svc.stats()["http"])
    x = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 1, 1]}

    def call():
        connection.request("POST", "/v2/models/net/infer", json.dumps({"inputs": [x]}))
        response = connection.getresponse()
        body = json.load(response)
        assert response.status == 200, body
        return body["outputs"][0]["data"][0]

    with contextlib.closing(http.client.HTTPConnection(address, timeout=20)) as connection:
        yield call


@pytest.mark.slow
@pytest.mark.parametrize(
    ("caller", "flags"),
    [(native_caller, ()), (http_caller, ("--http", "127.0.0.1:0"))],
    ids=["native", "http"],
)
def test_s36_no_request_fails_or_waits_for_a_slow_version_or_a_broken_one(
    repository, start_daemon, caller, flags
):
    repository.write("net/1/model.py", python_multiplier(1))
    daemon = start_daemon(*repository.flags, *QUICK_POLL, *flags)
    daemon.wait_for_log("model 'net' is ready")
    stop, answers, waits = threading.Event(), [[], [], [], []], []

    def keep_calling(seen):
        with caller(daemon) as call:
            while not stop.is_set():
                began = time.monotonic()
                seen.append(call())
                waits.append(time.monotonic() - began)

    def all_get(factor):
        for seen, client in zip(answers, clients, strict=True):
            count = len(seen)
            eventually(lambda: client.done() or factor in seen[count:])  # noqa: B023

    clients = [in_background(keep_calling, seen) for seen in answers]
    try:
        all_get(1)
        repository.write("net/2/model.py", python_multiplier(2, f"time.sleep({LOADING_SECONDS})"))
        all_get(2)
        repository.write("net/3/model.py", python_multiplier(3, "raise OSError('no weights')"))
        daemon.wait_for_log("(?s)failed to load.*no weights")
        all_get(2)
    finally:
        stop.set()
    for seen, client in zip(answers, clients, strict=True):
        client.result()
        assert seen == sorted(seen)
        assert set(seen) == {1, 2}
    assert max(waits) < LOADING_SECONDS / 2


def test_a_new_model_starts_on_the_version_before_one_that_fails_its_warm_up(watched, name):
    watched.repository.add(f".{name}", 1)
    watched.repository.write(f".{name}/2/model.py", python_multiplier("typo"))
    (watched.repository.root / f".{name}").rename(watched.repository.root / name)
    stats = lambda: watched.svc.stats()["models"].get(name, {})  # noqa: E731
    eventually(lambda: stats().get("versions") and "typo" in str(stats()["error"]))
    assert factor_of(watched.svc.model(name)) == 1
