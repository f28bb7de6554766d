import uuid
from pathlib import Path
from typing import NamedTuple

import pytest

from support.daemons import DaemonProcess


class Folder(NamedTuple):
    name: str
    """As clients write it."""
    real: Path


@pytest.fixture(scope="package")
def ground(tmp_path_factory):
    """Holds the root `data`, the read-only root `shelf`, and `outside`, which is in neither."""
    path = tmp_path_factory.mktemp("ground")
    for name in ("data", "shelf", "outside"):
        (path / name).mkdir()
    (path / "shelf/book").write_bytes(b"words")
    (path / "outside/secret").write_bytes(b"secret")
    return path


@pytest.fixture(scope="package")
def daemon(ground):
    roots = ("--root", f"data={ground}/data", "--read-root", f"shelf={ground}/shelf")
    with DaemonProcess(*roots, "--max-client-files", 8) as process:
        yield process


@pytest.fixture
def files(svc):
    return svc.files


@pytest.fixture
def folder(ground):
    """An empty folder inside `data`."""
    name = f"data/{uuid.uuid4().hex[:12]}"
    (ground / name).mkdir()
    return Folder(name, ground / name)
