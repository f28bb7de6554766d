import json
import os
import signal
import socket

import numpy as np
import pytest

import execsvc
from support.commands import EXECSVC, run_command
from support.waiting import eventually, in_background

# Each step waits until the test opens its FIFO, which is named after it.
GATED_MODEL = """
import pathlib

def wait_at(name):
    pathlib.Path(__file__).with_name(name).read_bytes()

class Model:
    def __init__(self, config):
        wait_at("load")

    def __call__(self, inputs):
        wait_at("call")
        return inputs
"""


def check(target, *flags, **variables):
    flags = ("--target", target, "--json", "--timeout", "20s", *flags)
    result = run_command(*EXECSVC, "check", *flags, env=variables)
    return result.returncode, json.loads(result.stdout)["state"]


@pytest.fixture
def manager(socket_folder):
    """Stands where systemd would."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.bind(f"{socket_folder}/notify")
        sock.settimeout(20)
        yield sock


def test_the_probe_follows_a_daemon_through_its_life(start_daemon, tmp_path):
    (tmp_path / "m.py").write_text(GATED_MODEL)
    for gate in ("load", "call"):
        os.mkfifo(tmp_path / gate)
    daemon = start_daemon("--model", f"m={tmp_path}/m.py")
    assert check(daemon.unix) == (1, "not ready")
    assert check(daemon.unix, "--live") == (0, "not ready")
    waiting = in_background(check, daemon.unix, "--wait", "20s")
    (tmp_path / "load").write_bytes(b"")
    assert waiting.result() == (0, "ready")

    with execsvc.connect(daemon.unix) as svc:
        answer = in_background(svc.model("m").infer, {"x": np.ones(1)})
        with open(tmp_path / "call", "wb"):
            daemon.process.terminate()
            eventually(lambda: svc.stats()["stopping"])
            assert check(daemon.unix) == (1, "stopping")
        assert answer.result()["x"] == 1
    assert daemon.process.wait(20) == 0
    assert check(daemon.unix) == (3, "unreachable")


@pytest.mark.slow
def test_a_refusal_a_mistake_and_a_frozen_daemon_differ(start_daemon):
    daemon = start_daemon(env={"EXECSVC_AUTH": "right"})
    assert check(daemon.tcp, EXECSVC_AUTH="right") == (0, "ready")
    assert check(daemon.tcp, EXECSVC_AUTH="wrong") == (4, "refused")
    assert check("unix:") == (2, "cannot ask")
    daemon.process.send_signal(signal.SIGSTOP)
    assert check(daemon.tcp, "--timeout", "200ms") == (3, "unreachable")


@pytest.mark.slow
def test_systemd_hears_of_the_start_and_the_stop(start_daemon, manager):
    daemon = start_daemon(env={"NOTIFY_SOCKET": manager.getsockname()})
    assert manager.recv(256) == b"READY=1"
    assert check(daemon.unix) == (0, "ready")
    assert daemon.stop() == 0
    assert manager.recv(256) == b"STOPPING=1"


@pytest.mark.slow
def test_a_manager_that_has_gone_costs_only_a_warning(start_daemon, socket_folder):
    daemon = start_daemon(env={"NOTIFY_SOCKET": f"{socket_folder}/gone"})
    daemon.wait_for_log("cannot send READY=1")
    assert check(daemon.unix) == (0, "ready")
