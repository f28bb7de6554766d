import pytest

import execsvc


@pytest.fixture(scope="module")
def svc(daemon):
    """One transport is enough, since gradients are computed in the client."""
    with execsvc.connect(daemon.unix) as client:
        yield client
    daemon.check_log()


@pytest.fixture
def s(svc):
    with svc.stream() as stream:
        yield stream


@pytest.fixture(params=["eager", "traced"])
def either(request, svc, s):
    """Calls a function on handles of these arrays: as it is, or as a traced function."""

    def call(fn, *arrays):
        handles = [s.tensor(each) for each in arrays]
        return fn(*handles) if request.param == "eager" else s.run(svc.function(fn), *handles)

    return call
