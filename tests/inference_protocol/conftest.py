import contextlib

import pytest

from inference_protocol.both import FULL, LIMITED, Fronts


@pytest.fixture(scope="session")
def open_daemon(tmp_path_factory):
    flags = ["--allow-host=models.example", "--log-level=debug", "--log-format=json"]
    flags += ["--max-memory=128MiB", "--max-client-memory=40MiB"]
    with Fronts(tmp_path_factory.mktemp("open"), *flags, grpc=True) as fronts:
        yield fronts


@pytest.fixture(scope="session")
def guarded_daemon(tmp_path_factory):
    env = {"EXECSVC_AUTH": FULL, "EXECSVC_INFERENCE_AUTH": LIMITED}
    flags = ["--model-control=on", "--max-connections=64"]
    with Fronts(tmp_path_factory.mktemp("guarded"), *flags, grpc=True, env=env) as fronts:
        yield fronts


@pytest.fixture
def plain(open_daemon):
    with open_daemon.visit():
        yield open_daemon


@pytest.fixture
def guarded(guarded_daemon):
    with guarded_daemon.visit():
        yield guarded_daemon


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Fronts(tmp_path, *flags, **options))
