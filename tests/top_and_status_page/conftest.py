import contextlib
import socket
from types import SimpleNamespace

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess
from support.processes import Child
from support.waiting import in_background, wait_for_stats


@pytest.fixture(scope="session")
def daemon():
    with DaemonProcess("--http=127.0.0.1:0") as process:
        yield process


@pytest.fixture
def svc(daemon):
    with execsvc.connect(daemon.unix) as client:
        yield client
        for name in client.stats()["queues"]:
            client.queue(name).delete()
    daemon.check_log()


@pytest.fixture
def restartable(start_daemon):
    """A private daemon whose HTTP port stays the same across a restart."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return start_daemon(f"--http=127.0.0.1:{port}")


ENDLESS_MODEL = """
import threading
class Model:
    def __init__(self, config): pass
    def __call__(self, inputs): threading.Event().wait()
"""


@pytest.fixture
def busy_daemon(start_daemon, tmp_path):
    """A private daemon with a request in flight that never ends, so a first signal only drains."""
    (path := tmp_path / "model.py").write_text(ENDLESS_MODEL)
    daemon = start_daemon("--http=127.0.0.1:0", "--grace=100", f"--model=endless={path}")
    with execsvc.connect(daemon.unix) as svc:
        model = svc.model("endless")
        in_background(model.infer, {"x": np.zeros(1)})
        wait_for_stats(model, running=1)
        yield daemon
        daemon.stop()


def hold_a_lease(queue):
    with queue.lease(ttl=600):
        print("holding")
        input()


def fill(queue):
    for number in range(100):
        queue.enqueue(number)


@pytest.fixture
def jam(svc):
    """The queue `jobs` is full: one process sits on a lease, and another waits to enqueue."""
    jobs = svc.queue("jobs", capacity=3)
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(Child(hold_a_lease, jobs))
        producer = stack.enter_context(Child(fill, jobs))
        holder.expect("holding")
        wait_for_stats(jobs, waiting_enqueues=1, leased=1)
        yield SimpleNamespace(holder=holder, producer=producer, jobs=jobs)


@pytest.fixture
def full_daemon(start_daemon):
    """A private daemon whose memory this process has filled, until one enqueue was refused."""
    daemon = start_daemon("--http=127.0.0.1:0", "--max-memory=8MiB", "--max-client-memory=8MiB")
    with execsvc.connect(daemon.unix, shared_memory=False) as svc:
        queue = svc.queue("hoard", capacity=1000)
        with pytest.raises(execsvc.ResourceExhaustedError):
            for _ in range(1000):
                queue.enqueue(np.zeros(2**17, "u1"))
    return daemon
