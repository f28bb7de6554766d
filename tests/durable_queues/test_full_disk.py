"""A full disk refuses new items, keeps the old ones, and lets them out."""

import contextlib
import errno
import resource
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import execsvc
from support.commands import started
from support.durable import MIB, ROOMY, drain, item, number_of, put_all, sizes


class SmallDisk:
    """A daemon on a tmpfs that only it sees."""

    def __init__(self, start_daemon, tmp_path, stack):
        disk = tmp_path / "disk"
        disk.mkdir()
        script = 'mount -t tmpfs -o size=12m tmpfs "$0" && echo mounted && exec sleep 600'
        command = ("env", "unshare", "-Urm", "sh", "-c", script, disk)
        holder = stack.enter_context(started(*command, stdout=subprocess.PIPE))
        if holder.stdout.readline() != "mounted\n":
            pytest.skip("this machine allows no mount namespace")
        python = tmp_path / "python"
        python.write_text(
            f"#!/bin/sh\nexec nsenter -t {holder.pid} -U -m --preserve-credentials "
            f'{shlex.quote(sys.executable)} "$@"\n'
        )
        python.chmod(0o700)
        self._filler = Path(f"/proc/{holder.pid}/root{disk}/filler")
        self.daemon = start_daemon("--data-dir", disk / "data", executable=python)
        self._filler.write_bytes(bytes(3 * MIB))

    def take_what_is_left(self):
        with self._filler.open("ab", buffering=0) as file, pytest.raises(OSError) as raised:
            while True:
                file.write(bytes(4096))
        assert raised.value.errno == errno.ENOSPC

    def make_room(self):
        self._filler.unlink()


class SizeLimit:
    """A daemon whose files cannot grow far, which any machine allows."""

    def __init__(self, start_daemon, tmp_path, _stack):
        self.daemon = start_daemon("--data-dir", tmp_path / "data")
        self._before = resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE)
        self.take_what_is_left()

    def take_what_is_left(self):
        resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE, (5 * MIB, self._before[1]))

    def make_room(self):
        resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE, self._before)


@pytest.fixture(params=[SmallDisk, SizeLimit])
def disk(request, start_daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        yield request.param(start_daemon, tmp_path, stack)


def fill(q, nbytes):
    """Put items until one is refused, and return how many went in."""
    with pytest.raises(execsvc.ResourceExhaustedError, match="data_dir") as raised:
        put_all(q, range(20 * MIB // nbytes), nbytes, window=MIB // 4 // nbytes)
    count = raised.value.enqueued
    # Smaller commits may still fit.
    with pytest.raises(execsvc.ResourceExhaustedError, match="data_dir"):
        while count * nbytes < 20 * MIB:
            q.enqueue(item(count, nbytes), id=count)
            count += 1
    return count


@pytest.mark.sampled
@sizes
def test_a_full_disk_refuses_items_and_takes_them_once_there_is_room(disk, nbytes):
    with execsvc.connect(disk.daemon.tcp) as svc:
        q = svc.queue("jobs", **ROOMY)
        count = fill(q, nbytes)
        assert q.size() == count > 0

        disk.take_what_is_left()
        lease = q.lease(timeout=0)
        with pytest.raises(execsvc.ResourceExhaustedError, match="data_dir"):
            lease.ack(forward=(q, item(0, 6 * MIB)))
        lease.ack()
        assert number_of(q.dequeue(timeout=0)) == 1

        disk.make_room()
        q.enqueue(item(count, nbytes), id=count)  # The refusal has not used up this id.
        disk.daemon.restart()
        assert drain(q) == [*range(2, count + 1)]


@pytest.mark.slow
@pytest.mark.parametrize("disk", [SmallDisk], indirect=True)
@sizes
def test_a_daemon_starts_on_a_full_disk_and_draining_makes_room(disk, nbytes):
    with execsvc.connect(disk.daemon.unix) as svc:
        q = svc.queue("jobs", **ROOMY)
        count = fill(q, nbytes)
        disk.daemon.stop()
        disk.take_what_is_left()
        disk.daemon.restart()
        disk.take_what_is_left()
        assert drain(q) == [*range(count)]
        disk.make_room()
        q.enqueue(item(0, nbytes))
        assert drain(q) == [0]
