"""A tour with Linux's calls hidden. `scripts/test_platform portable` runs any test that way."""

import socket
import sys
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.commands import run_command
from support.waiting import wait_for_stats

WITHOUT_LINUX = {"PYTHONPATH": str(Path(__file__).with_name("without_linux"))}
LARGE = np.arange(2**18, dtype="float32")

MODEL = """
class Model:
    def __init__(self, config):
        pass

    def __call__(self, inputs):
        return {"y": inputs["x"] + 1}
"""

DYING_CLIENT = """
import os, sys, numpy, execsvc

queue = execsvc.connect(sys.argv[1]).queue("jobs")
queue.enqueue(numpy.ones(2**18))
held = queue.lease()
os._exit(0)
"""

PROCESS_QUEUE = """
import multiprocessing, execsvc

queue = execsvc.ProcessQueue(2)
child = multiprocessing.get_context("spawn").Process(target=queue.put, args=("passed on",))
child.start()
print(queue.get(timeout=20))
child.join()
"""


@pytest.mark.slow
def test_large_items_cross_the_socket_and_a_dead_client_loses_its_lease(start_daemon):
    daemon = start_daemon(env=WITHOUT_LINUX)
    result = run_command(sys.executable, "-c", DYING_CLIENT, daemon.unix, env=WITHOUT_LINUX)
    assert (result.returncode, result.stderr) == (0, "")
    with execsvc.connect(daemon.unix) as svc:
        assert svc.stats()["shared_memory"]["limit"] == 0
        wait_for_stats(svc.queue("jobs"), leased=0)
        assert svc.queue("jobs").dequeue(timeout=20).sum() == 2**18


@pytest.mark.slow
def test_durable_items_outlast_a_kill(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path / "data", env=WITHOUT_LINUX)
    items = [LARGE, np.arange(3), LARGE + 1]
    with execsvc.connect(daemon.unix) as svc:
        for item in items:
            svc.queue("kept", durable=True).enqueue(item)
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        for item in items:
            np.testing.assert_array_equal(svc.queue("kept").dequeue(timeout=20), item)


@pytest.mark.slow
def test_a_worker_serves_and_http_answers(start_daemon, tmp_path, socket_folder):
    (tmp_path / "m.py").write_text(MODEL)
    flags = ("--model", f"m={tmp_path}/m.py", "--http", f"unix:{socket_folder}/http")
    daemon = start_daemon(*flags, env=WITHOUT_LINUX)
    with execsvc.connect(daemon.unix) as svc, socket.socket(socket.AF_UNIX) as http:
        np.testing.assert_array_equal(
            svc.model("m", timeout=20).infer({"x": LARGE})["y"], LARGE + 1
        )
        http.settimeout(20)
        http.connect(f"{socket_folder}/http")
        http.sendall(b"GET /v2/health/ready HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert http.recv(4096).startswith(b"HTTP/1.1 200")
    assert daemon.stop() == 0


def test_a_process_queue_becomes_multiprocessings_own_with_a_warning():
    result = run_command(sys.executable, "-c", PROCESS_QUEUE, env=WITHOUT_LINUX)
    assert result.stdout == "passed on\n"
    assert "ProcessQueue needs Linux" in result.stderr
