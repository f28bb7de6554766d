import pytest

from support.daemons import DaemonProcess
from support.onnx_models import write_counter, write_picker, write_scaler


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """The shared daemon of these tests serves three models."""
    folder = tmp_path_factory.mktemp("models")
    paths = [write(folder) for write in (write_counter, write_picker, write_scaler)]
    with DaemonProcess(*(f"--model={path.stem}={path}" for path in paths)) as process:
        yield process
