"""What holds for every test: isolation, time limits, and daemons to talk to."""

import contextlib
import os
import shutil
import sys
import uuid

import hypothesis
import pytest

import execsvc
from support.daemons import DaemonProcess, make_socket_folder
from support.time_limits import limit_if_async

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
# For a longer search by hand: scripts/test --hypothesis-profile=thorough -o timeout=3600
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), derandomize=False, max_examples=5000
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")

    # No test, and no process that one starts, may reach the developer's own daemon.
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    for variable in [name for name in os.environ if name.startswith("EXECSVC_")]:
        environment.delenv(variable)
    runtime_folder = make_socket_folder()
    config.add_cleanup(lambda: shutil.rmtree(runtime_folder, ignore_errors=True))
    environment.setenv("XDG_RUNTIME_DIR", runtime_folder)

    # Containers often set this, and then each of a thousand processes compiles the project anew.
    environment.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    environment.setattr(sys, "dont_write_bytecode", False)


def pytest_collection_modifyitems(config, items):
    for item in items:
        limit_if_async(item)
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow: pass --slow to run it"))


@pytest.fixture(scope="session")
def daemon():
    """A daemon that all tests share. Use `start_daemon` for one to kill, limit or count."""
    with DaemonProcess() as process:
        yield process


@pytest.fixture
def start_daemon():
    """Starts private daemons, as in `start_daemon("--max-memory", "8MiB")`."""
    with contextlib.ExitStack() as started:
        yield lambda *flags, **options: started.enter_context(DaemonProcess(*flags, **options))


@pytest.fixture(params=["shm", "tcp"])
def target(request, daemon):
    """The shared daemon's address: once with shared memory, and once without."""
    yield daemon.unix if request.param == "shm" else daemon.tcp
    daemon.check_log()  # Here, so that the failure names the test that caused it.


@pytest.fixture
def svc(target):
    with execsvc.connect(target) as client:
        yield client


@pytest.fixture
def name():
    """A queue name that no other test uses."""
    return f"queue-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def socket_folder():
    """A private folder whose path is short enough for sockets."""
    folder = make_socket_folder()
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
