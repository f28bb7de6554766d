import contextlib
import socket
from types import SimpleNamespace

import pytest

import execsvc
from support.daemons import DaemonProcess
from support.processes import Child
from support.waiting import wait_for_stats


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
