import contextlib
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import execsvc
from support.commands import EXECSVC, run_command, started

CHATTY_MODEL = """
class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        print("\\x1b[2Jchatter" + "." * 1000 + "\\n", *["." * 1000 + "\\n"] * int(inputs["n"][0]))
        return inputs
"""

LOGGING_SCRIPT = """
import logging, os, sys, warnings
from execsvc_server.logs.configuring import configure_logging
from execsvc_server.settings import load_settings

configure_logging(load_settings({"log_format": sys.argv[1], "auth": "correct-horse"}, {}))
logger = logging.getLogger("execsvc")
logger.info("queue %s", "a\\nb\\x1b[2J\\u2028\\udc80", extra={"request": 'r "1"', "client": "c"})
logger.info("correct-horse" + "." * 10**6)
warnings.warn("careful")
raise ValueError("one\\n2030-01-01 00:00:00 INFO forged")
"""


def log_of_script(log_format):
    return run_command(sys.executable, "-c", LOGGING_SCRIPT, log_format).stderr.splitlines()


def test_readable_records_keep_to_their_lines():
    named, long, warning, error, *traceback = log_of_script("text")
    assert named.endswith(r'INFO queue a\nb\x1b[2J\u2028\udc80 request="r \"1\"" client=c')
    assert "<secret>" in long and len(long) < 10**4
    assert "UserWarning: careful" in warning
    assert "ERROR uncaught ValueError" in error and "Traceback" in traceback[0]
    assert all(line.startswith("    ") for line in traceback)


def test_json_records_keep_their_text_and_fields():
    named, _, warning, error = map(json.loads, log_of_script("json"))
    assert named["message"] == "queue a\nb\x1b[2J\u2028\udc80"
    assert (named["request"], named["client"], named["level"]) == ('r "1"', "c", "INFO")
    assert re.fullmatch(r"[\d-]{10}T[\d:.]{12}Z", named["time"])
    assert "careful" in warning["message"]
    assert "ValueError: one\n" in error["traceback"]


@pytest.fixture
def model_flags(tmp_path):
    (tmp_path / "m.py").write_text(CHATTY_MODEL)
    return ("--model", f"m={tmp_path}/m.py")


def chatter(target, lines):
    with execsvc.connect(target, wait=20) as svc:
        model = svc.model("m", timeout=20)
        assert model.infer({"n": np.array([lines])}, timeout=20)["n"] == lines


@pytest.mark.slow
def test_what_a_model_prints_is_json_too(start_daemon, model_flags):
    daemon = start_daemon(*model_flags, "--log-format", "json")
    chatter(daemon.unix, 0)
    daemon.wait_for_log("chatter")
    daemon.stop()
    messages = [json.loads(line)["message"] for line in daemon.log.splitlines()]
    assert any(re.match(r".*'m'.* printed: \x1b\[2Jchatter", message) for message in messages)


@pytest.mark.slow
def test_the_error_that_ends_a_daemon_is_json_too(daemon):
    result = run_command(*EXECSVC, "serve", "--listen", daemon.tcp, "--log-format", "json")
    assert result.returncode == 1 and daemon.tcp in json.loads(result.stderr)["message"]


@contextlib.contextmanager
def serving(socket_folder, *flags, **options):
    target = f"unix:{socket_folder}/d.sock"
    with started(*EXECSVC, "serve", "--listen", target, *flags, **options) as process:
        yield process, target
        process.terminate()
        assert process.wait(20) == 0


@pytest.mark.slow
def test_a_log_that_nobody_reads_drops_lines_and_says_so(socket_folder, model_flags):
    with serving(socket_folder, *model_flags, stderr=subprocess.PIPE) as (process, target):
        chatter(target, 3000)
        assert any(re.search(r"dropped \d+ lines", line) for line in process.stderr)
        chatter(target, 3000)  # So that it also has to exit with a backlog.


@pytest.mark.slow
def test_a_log_whose_reader_has_gone_does_no_harm(socket_folder, model_flags):
    with serving(socket_folder, *model_flags, stderr=subprocess.PIPE) as (process, target):
        process.stderr.close()
        chatter(target, 100)


@pytest.mark.slow
def test_a_daemon_runs_with_its_standard_descriptors_closed(socket_folder, model_flags):
    with serving(socket_folder, *model_flags, preexec_fn=lambda: os.closerange(0, 3)) as (
        _,
        target,
    ):
        chatter(target, 100)


FAILING_MODEL = """
class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        print("unfinished", end="", flush=True)
        raise RuntimeError("out of order" + "." * 10_000)
"""


@pytest.mark.slow
def test_a_models_traceback_is_one_error_record(start_daemon, tmp_path):
    (path := tmp_path / "m.py").write_text(FAILING_MODEL)
    daemon = start_daemon(f"--model=m={path}", "--log-format=json")
    with pytest.raises(execsvc.InternalError):
        chatter(daemon.unix, 1)
    daemon.wait_for_log(r"raise .*\n")
    [record] = [json.loads(line) for line in daemon.log.splitlines() if "raise " in line]
    assert record["level"] == "ERROR" and record["message"].startswith("model 'm' raised")
    assert re.search(r'(?s)m.py", line 8.*\nRuntimeError: out of order\.+$', record["traceback"])
