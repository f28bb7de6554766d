"""What the daemon's own file declares, and what stops it at the start."""

import numpy as np
import pytest

import execsvc
from execsvc_server.settings import load_settings
from support.commands import EXECSVC, run_command
from support.repositories import factor_of, multiplier, python_multiplier

MODEL = "[model.double]\nsource = 'double.onnx'\nmax_batch_size = 4\n"
PIPE = "[pipe.work]\nsource = 'in'\nthrough = 'double'\nsink = 'out'\n"
DECLARED = f"""
data_dir = "data"
{MODEL}
[queue.in]
durable = true
max_bytes = "1MiB"
max_attempts = 2
spec = {{ x = {{ dtype = "float32", shape = [-1] }}, camera = {{ dtype = "int64" }} }}
[queue."in.dead"]
durable = true
capacity = 5
[queue.out]
durable = true
[queue.bad]
durable = true
{PIPE}
keep = ["camera"]
errors = "bad"
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "double.onnx").write_bytes(multiplier(2))
    return tmp_path / "execsvc.toml"


def failed_start(*flags):
    result = run_command(*EXECSVC, "serve", "--listen", "127.0.0.1:0", *flags, timeout=30)
    assert result.returncode > 0, result.stderr
    return result.stderr


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("config.pbtxt", "max_bach_size: 4", "max_bach_size"),
        ("config.toml", "max_batch_size = -4", "max_batch_size must be"),
        ("2/model.py", python_multiplier(2, "raise OSError('no weights')"), "no weights"),
        ("2/model.py", python_multiplier("typo"), "warm-up, which version 1 passed"),
    ],
    ids=["misspelt key", "negative batch size", "setup raises", "call raises"],
)
def test_s38_a_broken_model_stops_the_daemon_with_its_cause(repository, path, content, cause):
    repository.add("sound", 1)
    repository.add("net", 1)
    repository.write(f"net/{path}", content)
    said = failed_start(*repository.flags)
    assert "model 'net'" in said
    assert cause in said


@pytest.mark.slow
def test_a_missing_repository_or_a_shared_name_stops_the_daemon(repository, tmp_path):
    assert "absent: No such file" in failed_start("--model-repository", tmp_path / "absent")
    repository.add("net", 1)
    assert "net has the same name" in failed_start(*repository.flags, "--model", "net=net.onnx")


@pytest.mark.slow
def test_declared_queues_and_pipes_work_and_last_only_while_declared(config, start_daemon):
    config.write_text(DECLARED)
    daemon = start_daemon("--config", config)
    for camera in (1, 2):
        with execsvc.connect(daemon.unix) as svc:
            source, sink, bad = (svc.queue(name, create=False) for name in ("in", "out", "bad"))
            assert svc.model("double").config["max_batch_size"] == 4
            assert svc.queue("in.dead", create=False).capacity == 5
            assert source.spec["x"] == execsvc.Spec("float32", (None,))
            for size in (4, 3):
                source.enqueue({"x": np.ones(size, "f4"), "camera": np.int64(camera)})
            result = sink.dequeue(timeout=20)
            assert (result["camera"], result["y"].tolist()) == (camera, [2, 2, 2])
            assert bad.dequeue(timeout=20) is not None
        assert daemon.stop() == 0
        if camera == 2:
            config.write_text(DECLARED.partition("[pipe")[0])
        daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        assert svc.pipes() == []
    daemon.stop()
    config.write_text(DECLARED.replace("capacity = 5", "capacity = 6"))
    said = failed_start("--config", config)
    assert "execsvc.toml: [queue.in.dead]: queue 'in.dead' exists with capacity=5" in said


@pytest.mark.slow
def test_a_local_daemon_takes_the_same_tables(config, repository):
    repository.add("net", 3)
    path = config.with_name("double.onnx")
    with execsvc.connect(
        "local",
        model={"plain": path, "tuned": {"source": path, "max_batch_size": 4}},
        model_repository=repository.root,
        queue={"in": {"capacity": 3}, "out": {}},
        pipe={"work": {"source": "in", "through": "net", "version": 3, "sink": "out"}},
    ) as svc:
        assert factor_of(svc.model("plain")) == 2
        assert svc.model("tuned").config["max_batch_size"] == 4
        svc.queue("in", capacity=3).enqueue({"x": np.ones(3, "f4")})
        assert svc.queue("out").dequeue(timeout=20)["y"].tolist() == [3, 3, 3]


def test_a_flag_takes_a_name_or_an_inline_table():
    settings = load_settings({"queue": ["a", "b.c={capacity=3, order='shuffle'}"]}, {})
    assert settings.queue == {"a": {}, "b.c": {"capacity": 3, "order": "shuffle"}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MODEL + "max_dealy = 1", r"\[model.double\].*did you mean max_delay\?"),
        (MODEL + "instances = 0", r"\[model.double\]: instances must be"),
        (MODEL + "log_level = 'debug'", r"above the line \[model.double\]"),
        (
            "[model.a]\nsorce = 'a.onnx'",
            r"\[model.a\]: .*sorce.*did you mean source",
        ),
        ("[queue.a]\ncapcity = 1", r"\[queue.a\].*did you mean capacity\?"),
        ("[queue.a]\ncapacity = -1", r"\[queue.a\]: capacity must be"),
        ("[queue.a]\nexclusive = true", r"\[queue.a\]: exclusive"),
        ("[queue.a]\ndead_letter = 'b'", "dead_letter needs max_attempts"),
        ("[queue.a]\nspec = 'float32'", r"\[queue.a\]: spec: .*not a table"),
        ("[queue.a]\nspec = { dtype = 'float32', shap = [1] }", r"spec: .*mean shape\?"),
        ("[queue]\ncapacity = 1", r"under a line \[queue.NAME\]"),
        ("[pipe.p]\nsource = 'a'\nsink = 'b'", r"\[pipe.p\]: it needs through"),
        (PIPE + "keep = [1]", r"\[pipe.work\]: a field to keep"),
        ("model_poll = -1", "bad model_poll"),
    ],
)
def test_a_bad_table_is_refused_by_its_file_and_key(config, text, cause):
    config.write_text(text)
    with pytest.raises(execsvc.InvalidArgumentError, match=cause) as raised:
        load_settings({"config": str(config)}, {})
    assert "execsvc.toml" in str(raised.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PIPE + "[queue.in]\n[queue.out]", "[pipe.work]: through names the model 'double'"),
        (MODEL + PIPE + "[queue.in]", "[pipe.work]: sink names the queue 'out'"),
        ("[queue.a]\ndurable = true", "[queue.a]: queue 'a' cannot be durable"),
    ],
)
def test_a_table_that_cannot_be_set_up_stops_the_daemon(config, text, cause):
    config.write_text(text)
    assert f"execsvc.toml: {cause}" in failed_start("--config", config)
