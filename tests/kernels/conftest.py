import pytest

import execsvc


@pytest.fixture(scope="module")
def svc(daemon):
    """One transport is enough, since these tests are about kernels."""
    with execsvc.connect(daemon.unix) as client:
        yield client
    daemon.check_log()


@pytest.fixture
def s(svc):
    with svc.stream() as stream:
        yield stream
