"""What holds for every test: isolation, time limits, and daemons to talk to."""

import contextlib
import os
import shutil
import signal
import sys
import uuid

import hypothesis
import pytest

import execsvc
from support.daemons import DaemonProcess, make_socket_folder
from support.faces import AsyncFace, BlockingFace
from support.time_limits import backstop, limit_if_async

HAS_FAILED = pytest.StashKey[bool]()

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.register_profile(
    "slow", hypothesis.settings.get_profile("quick"), max_examples=100
)
# For a longer search by hand: scripts/test --hypothesis-profile=thorough -o timeout=3600
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), derandomize=False, max_examples=5000
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run every test, and every case of each")


def pytest_configure(config):
    # A script's `&` ignores Ctrl-C, and the processes that tests interrupt would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "slow: runs only with --slow")
    config.addinivalue_line("markers", "sampled: without --slow, only its first case runs")
    profile = "slow" if config.getoption("--slow") else "quick"
    hypothesis.settings.load_profile(config.getoption("--hypothesis-profile") or profile)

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


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests spend part of their time waiting."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores + 1


def pytest_report_header(config):
    return [] if config.getoption("--slow") else ["slow tests are left out: --slow runs them"]


@pytest.hookimpl(trylast=True)  # After -k, so that a sample is one of the cases asked for.
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        slow = set(slow_ones(items))
        config.hook.pytest_deselected(items=[item for item in items if item in slow])
        items[:] = [item for item in items if item not in slow]
    for item in items:
        limit_if_async(item)


@pytest.hookimpl(wrapper=True)
def pytest_exception_interact(node):
    """pytest-timeout stops its clock at a failure, which would let the teardown hang for ever."""
    yield
    if isinstance(node, pytest.Item):
        node.stash[HAS_FAILED] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    with backstop(item) if item.stash.get(HAS_FAILED, False) else contextlib.nullcontext():
        return (yield)


def slow_ones(items):
    sampled = set()
    for item in items:
        test = item.nodeid.partition("[")[0]
        if item.get_closest_marker("slow") or test in sampled:
            yield item
        elif item.get_closest_marker("sampled"):
            sampled.add(test)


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


@pytest.fixture(params=[BlockingFace, AsyncFace], ids=["blocking", "async"])
def face(request):
    """Its `connect` gives a client whose calls block. Once with each face behind it."""
    with request.param() as face:
        yield face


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
