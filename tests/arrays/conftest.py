import pytest


@pytest.fixture
def target(daemon):
    """One transport is enough for what happens in the client."""
    yield daemon.unix
    daemon.check_log()


@pytest.fixture
def stream(svc):
    with svc.stream() as stream:
        yield stream


@pytest.fixture
def xp(stream):
    return stream.xp
