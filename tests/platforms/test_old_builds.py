"""conda's Pythons are built against an old C library, and lack names that the system has."""

import sys

import numpy as np
import pytest

import execsvc
from support.commands import importing_from, output_of
from support.platforms import needs_linux

pytestmark = needs_linux

OLD_BUILD = """
import fcntl, os, socket

for module, prefixes in (
    (os, ("memfd_create", "MFD_", "pidfd_open")),
    (fcntl, ("F_ADD_SEALS", "F_SEAL_")),
    (socket, ("TCP_NOTSENT_LOWAT",)),
):
    for name in [name for name in vars(module) if name.startswith(prefixes)]:
        delattr(module, name)
socket.__all__.remove("TCP_NOTSENT_LOWAT")
"""

CLIENT = """
import os, select, sys, numpy, execsvc
from execsvc.linux import pidfd_open

with execsvc.connect(sys.argv[1]).queue("large").writer() as writer:
    writer.put(numpy.ones(2**22))
assert type(execsvc.ProcessQueue()) is execsvc.ProcessQueue
if not (child := os.fork()):
    os._exit(0)
assert select.select([pidfd_open(child)], [], [], 20)[0]
"""


@pytest.fixture
def old_build(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(OLD_BUILD)
    return importing_from(tmp_path)


def test_such_a_python_loses_nothing(start_daemon, old_build):
    daemon = start_daemon("--max-shared-memory", "64MiB", env=old_build)
    output_of(sys.executable, "-c", CLIENT, daemon.tcp, env=old_build)
    with execsvc.connect(daemon.unix) as svc:
        assert svc.stats()["shared_memory"]["limit"] == 64 * 2**20
        assert np.sum(svc.queue("large").dequeue(timeout=20)) == 2**22
