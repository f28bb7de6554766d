import pytest

import execsvc


@pytest.fixture
def svc(daemon):
    """One transport, unless a test asks for `target`."""
    with execsvc.connect(daemon.unix) as client:
        yield client
    daemon.check_log()


@pytest.fixture
def other(daemon):
    with execsvc.connect(daemon.tcp) as client:
        yield client


@pytest.fixture
def s(svc):
    return svc.stream()
