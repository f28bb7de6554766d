import contextlib

import pytest

import execsvc
from http_front.served import HOLD
from http_front.wire import Wire, address_of, rows
from support.commands import ROOT, importing_from
from support.daemons import DaemonProcess
from support.onnx_models import write_scaler
from support.waiting import wait_for_stats


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("http")


@pytest.fixture(scope="session")
def scaler(folder):
    return write_scaler(folder)


@pytest.fixture(scope="session")
def daemon(folder, scaler):
    paths = {"scaler": scaler, "spare": scaler}
    for kind in ("Echo", "Blobs", "Puppet", "Talker"):
        paths[kind.lower()] = path = folder / f"{kind.lower()}.py"
        path.write_text(f"from http_front.served import {kind} as Model\n")
    flags = ["--http=127.0.0.1:0", "--model-control=on", "--max-request-bytes=8MiB"]
    flags += [f"--model={name}={path}" for name, path in paths.items()]
    env = {"GATE": str(folder / "gate")} | importing_from(ROOT / "tests")
    with DaemonProcess(*flags, env=env) as process:
        with execsvc.connect(process.unix) as svc:
            svc.load_model("puppet", {"max_batch_size": 8, "max_queue": 10, "warmup": False})
            for name in paths:
                svc.model(name)
        yield process


@pytest.fixture
def svc(daemon):
    with execsvc.connect(daemon.unix) as native:
        yield native


@pytest.fixture
def connect(daemon):
    """Opens a connection: to the shared daemon, unless it is given another."""
    with contextlib.ExitStack() as stack:
        yield lambda to=daemon: stack.enter_context(contextlib.closing(Wire(address_of(to))))
    daemon.check_log()


@pytest.fixture
def wire(connect):
    return connect()


@pytest.fixture
def puppet(svc):
    return svc.model("puppet")


@pytest.fixture
def busy(connect, puppet, folder):
    """Within `with busy():` the puppet is in a call, so that requests queue up behind it."""

    @contextlib.contextmanager
    def hold():
        (folder / "gate").unlink(missing_ok=True)
        holder = connect().submit("puppet", rows([[HOLD]]))
        try:
            wait_for_stats(puppet, running=1)
            yield
        finally:
            (folder / "gate").touch()
        assert holder.reply().status == 200

    return hold
