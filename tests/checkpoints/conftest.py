"""One daemon with roots, and a folder in it for each test."""

import uuid

import pytest

import execsvc
from support.daemons import DaemonProcess


class Folder:
    """`folder / name` is a file's real path, and `folder(name)` is what clients call it."""

    def __init__(self, top):
        self.top = top
        self.path = top / uuid.uuid4().hex
        self.path.mkdir()

    def __truediv__(self, name):
        return self.path / name

    def __call__(self, name):
        return f"data/{self.path.name}/{name}"

    def staged(self):
        return list(self.top.glob(".execsvc-*"))


@pytest.fixture(scope="session")
def top(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoints")


@pytest.fixture(scope="session")
def rooted(top):
    flags = ("--root", f"data={top}", "--read-root", f"fixed={top}", "--max-memory", "512MiB")
    with DaemonProcess(*flags) as process:
        yield process


@pytest.fixture
def folder(top):
    return Folder(top)


@pytest.fixture
def svc(rooted):
    with execsvc.connect(rooted.unix) as client:
        yield client
    rooted.check_log()


@pytest.fixture
def s(svc):
    return svc.stream()
