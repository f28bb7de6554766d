import contextlib

import pytest

from support.clusters import ClusterProcesses


@pytest.fixture
def start_cluster():
    """Starts private clusters, as in `start_cluster(2, "--keep-alive", "1")`."""
    with contextlib.ExitStack() as started:

        def start(size, *flags):
            cluster = started.enter_context(ClusterProcesses(*flags))
            for _ in range(size):
                cluster.add()
            return cluster

        yield start


@pytest.fixture(scope="session")
def shared_cluster():
    with ClusterProcesses() as cluster:
        for _ in range(3):
            cluster.add()
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Three workers that all tests share. Use `start_cluster` for some to kill, limit or count."""
    yield shared_cluster
    for daemon in shared_cluster.daemons.values():
        daemon.check_log()


@pytest.fixture
def three(cluster, face):
    """A client over TCP of each shared worker, the leader first. Once with each face."""
    return [face.connect(daemon.tcp) for daemon in cluster.daemons.values()]
