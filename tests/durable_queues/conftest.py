import pytest

import execsvc
from support.daemons import DaemonProcess


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("durable") / "data"


@pytest.fixture(scope="session")
def small_daemon(shared_folder):
    """A shared daemon with a data folder and little memory."""
    limits = ("--max-memory", "8MiB", "--max-shared-memory", "8MiB")
    with DaemonProcess("--data-dir", shared_folder, *limits) as daemon:
        yield daemon


@pytest.fixture(params=["unix", "tcp"], ids=["shm", "tcp"])
def svc(request, small_daemon):
    with execsvc.connect(getattr(small_daemon, request.param)) as client:
        yield client
        for name in client.queues():
            client.queue(name).delete()
    small_daemon.check_log()
