"""Fixtures that run a test on a queue in memory and on a durable one."""

import contextlib
import itertools

import pytest

import execsvc
from support.daemons import DaemonProcess
from support.waiting import eventually


def bytes_in_use(svc):
    stats = svc.stats()
    return stats["memory"]["used"] + stats["shared_memory"]["used"]


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """The shared daemon, here with a data folder. Nothing that the tests did may leak memory."""
    with DaemonProcess("--data-dir", tmp_path_factory.mktemp("data")) as process:
        yield process
        with execsvc.connect(process.tcp) as svc:
            for name in svc.queues():
                with contextlib.suppress(execsvc.NotFoundError):
                    svc.queue(name, create=False).delete()
            eventually(lambda: svc.stats()["memory"]["used"] == 0, describe=svc.stats)


def pytest_generate_tests(metafunc):
    """Run with each transport and each durability, and with --slow in all four pairings."""
    if "durable" in metafunc.fixturenames:
        ways = [("shm", "memory"), ("tcp", "durable")]
        if metafunc.config.getoption("--slow") or getattr(metafunc.module, "ALL_PAIRINGS", False):
            ways += [("shm", "durable"), ("tcp", "memory")]
        metafunc.parametrize(("target", "durable"), ways, indirect=True)
    elif "target" in metafunc.fixturenames:
        metafunc.parametrize("target", ["shm", "tcp"], indirect=True)


@pytest.fixture
def target(request, daemon):
    yield daemon.unix if request.param == "shm" else daemon.tcp
    daemon.check_log()


@pytest.fixture
def durable(request):
    return request.param == "durable"


@pytest.fixture
def new_queue(svc, name, durable):
    """Makes queues of the test's durability, as in `new_queue("a", "b", capacity=2)`."""
    numbers = itertools.count()

    def make(*items, **settings):
        queue = svc.queue(f"{name}-{next(numbers)}", **{"durable": durable, **settings})
        for item in items:
            queue.enqueue(item)
        return queue

    return make


@pytest.fixture
def q(new_queue):
    return new_queue()


@pytest.fixture(params=["unix", pytest.param("tcp", marks=pytest.mark.slow)], ids=["shm", "tcp"])
def private_svc(request, start_daemon, tmp_path):
    """A client of a daemon whose memory no other test touches."""
    with execsvc.connect(getattr(start_daemon("--data-dir", tmp_path), request.param)) as svc:
        yield svc
