import contextlib

import pytest

import execsvc


@pytest.fixture
def q(svc, name):
    """A queue with the default settings."""
    queue = svc.queue(name)
    yield queue
    with contextlib.suppress(execsvc.Error):  # The test may have deleted it, or closed the client.
        queue.delete()


@pytest.fixture(params=["unix", "tcp"], ids=["shm", "tcp"])
def address_of(request):
    """Gives a private daemon's address: once with shared memory, and once without."""
    return lambda daemon: getattr(daemon, request.param)
