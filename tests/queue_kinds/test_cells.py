"""`svc.latest`: one value that many read."""

import contextlib
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, churn, filled
from support.processes import Child
from support.queue_fixtures import bytes_in_use
from support.waiting import eventually, in_background

MIB = 2**20


@pytest.fixture
def cell(svc, name):
    cell = svc.latest(name)
    yield cell
    cell.delete()


def test_get_gives_the_newest_value_to_everyone_again_and_again(svc, cell, name):
    assert isinstance(cell, execsvc.Cell) and cell.name == name
    first = cell.set("old")
    assert cell.set({"step": 2}) == first + 1
    for each in (cell, cell, svc.latest(name), pickle.loads(pickle.dumps(cell))):
        assert each.get(timeout=0) == each.get(newer_than=first) == (first + 1, {"step": 2})


def test_none_is_a_value(cell):
    version = cell.set(None)
    assert cell.get(timeout=0) == (version, None)


def test_get_waits_for_a_first_or_newer_version(cell):
    for timeout in (0, BRIEF):
        with pytest.raises(execsvc.DeadlineExceededError):
            cell.get(timeout=timeout)
    version = cell.set("a")
    near = [in_background(cell.get, newer_than=version) for _ in range(3)]
    far = in_background(cell.get, newer_than=version + 1)
    with pytest.raises(execsvc.DeadlineExceededError):
        cell.get(newer_than=version, timeout=BRIEF)
    cell.set("b")
    assert [each.result() for each in near] == [(version + 1, "b")] * 3
    cell.set("c")
    assert far.result() == (version + 2, "c")


def test_token_ends_a_wait(svc, cell):
    token = svc.cancel_token()
    waiting = in_background(cell.get, cancel=token)
    token.cancel()
    assert type(waiting.exception()) is execsvc.CancelledError
    assert cell.set("a") == cell.get()[0]


@pytest.mark.parametrize("nbytes", [10, 200_000])
def test_value_is_a_read_only_snapshot_that_never_changes(svc, cell, name, nbytes):
    array = filled(7, nbytes)
    cell.set({"w": array})
    array[:] = 0
    kept = cell.get()[1]["w"]
    with pytest.raises(ValueError, match="read-only"):
        kept += 1
    cell.get()  # Dropping a second view of the same memory must not free the first.
    for _ in range(10):
        cell.set({"w": array})
    cell.delete()
    churn(svc, name)
    assert (kept == 7).all()


def test_reader_that_forces_a_write_spoils_nothing_for_the_others(cell):
    cell.set(filled(7))
    mine = cell.get()[1]
    with contextlib.suppress(ValueError):
        mine.flags.writeable = True
        mine[:] = 0
    assert (cell.get()[1] == 7).all()


def test_value_passed_on_through_a_queue_is_a_copy(svc, cell, name):
    cell.set(filled(7))
    q = svc.queue(name)  # Cells and queues have separate names.
    q.enqueue(cell.get()[1])
    q.dequeue()[:] = 0
    assert (cell.get()[1] == 7).all()


def test_value_outlives_its_setter_and_crosses_transports(daemon, cell, name):
    for number, target in enumerate((daemon.unix, daemon.tcp)):
        with execsvc.connect(target) as setter:
            setter.latest(name).set(filled(number))
        assert np.array_equal(cell.get()[1], filled(number))


def test_racing_setters_get_distinct_versions_and_readers_whole_values(cell):
    def set_many(value):
        return {cell.set(filled(value)): value for _ in range(30)}

    def follow():
        seen, version = {}, first
        while version < first + 60:
            newer, array = cell.get(newer_than=version)
            assert newer > version and array.min() == array.max()
            version, seen[newer] = newer, array[0]
        return seen

    first = cell.set(None)
    follower = in_background(follow)
    ones, twos = in_background(set_many, 1), in_background(set_many, 2)
    written = ones.result() | twos.result()
    assert sorted(written) == list(range(first + 1, first + 61))
    assert follower.result().items() <= written.items()


def test_versions_rise_after_a_delete(cell):
    version = cell.set("old")
    cell.delete()
    with pytest.raises(execsvc.DeadlineExceededError):
        cell.get(timeout=0)
    assert cell.set("new") > version


@pytest.mark.slow
def test_versions_rise_across_a_restart_which_ends_the_waits(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc:
        cell = svc.latest("weights")
        version = max(cell.set(filled(7)) for _ in range(50))
        kept = cell.get()[1]
        waiting = in_background(cell.get, newer_than=version)
        daemon.kill()
        assert type(waiting.exception()) is execsvc.UnavailableError
        daemon.restart()
        with pytest.raises(execsvc.DeadlineExceededError):
            cell.get(timeout=0)
        cell.set("new")
        assert cell.get(newer_than=version, timeout=0)[1] == "new"
        assert (kept == 7).all()


def test_many_readers_share_one_copy(daemon, cell, name):
    cell.set(filled(7, 8 * MIB))
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(execsvc.connect(daemon.unix)) for _ in range(8)]
        before = bytes_in_use(readers[0])
        views = [reader.latest(name).get()[1] for reader in readers for _ in range(2)]
        assert bytes_in_use(readers[0]) < before + 8 * MIB
        assert len({place_in_shared_memory(view) for view in views}) == 1


@pytest.mark.slow
def test_old_version_stays_until_its_last_reader_lets_go(start_daemon):
    daemon = start_daemon()
    with execsvc.connect(daemon.unix) as svc, execsvc.connect(daemon.unix) as reader:
        cell = svc.latest("weights")
        cell.set(filled(7, 8 * MIB))
        views = [cell.get()[1], reader.latest("weights").get()[1]]
        del views[0]
        for _ in range(5):
            cell.set(filled(0, 8 * MIB))
        eventually(lambda: 16 * MIB <= bytes_in_use(svc) < 24 * MIB, describe=svc.stats)
        assert (views.pop() == 7).all()
        cell.delete()
        eventually(lambda: bytes_in_use(svc) == 0, describe=svc.stats)


def place_in_shared_memory(array):
    """Return the inode and the offset of the memfd that holds it."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, _, offset, _, inode = line.split()[:5]
        start, end = (int(address, 16) for address in addresses.split("-"))
        if start <= array.ctypes.data < end and "memfd:" in line:
            return inode, int(offset, 16) + array.ctypes.data - start
    raise AssertionError("the array is not in shared memory")


@pytest.mark.slow
def test_old_versions_and_killed_readers_hold_no_memory(private_svc):
    def read_and_fork(cell):
        _, kept = cell.get()
        os.fork()
        print(kept[0])
        signal.pause()

    cell = private_svc.latest("weights")
    cell.set(filled(7, MIB))
    with Child(read_and_fork, cell) as reader:
        reader.line()
        for number in range(30):
            cell.set(filled(number, MIB))
            cell.get()
    cell.set(None)
    eventually(lambda: bytes_in_use(private_svc) < 10_000, describe=private_svc.stats)


@pytest.mark.slow
def test_value_that_does_not_fit_leaves_the_last_one(start_daemon):
    daemon = start_daemon("--max-memory", "4MiB", "--max-shared-memory", "4MiB")
    for target in (daemon.unix, daemon.tcp):
        with execsvc.connect(target) as svc:
            cell = svc.latest("weights")
            version = cell.set("small")
            with pytest.raises(execsvc.ResourceExhaustedError, match="max_memory"):
                cell.set(filled(7, 8 * MIB))
            assert cell.get() == (version, "small")


def test_bad_arguments_are_refused(svc, cell):
    version = cell.set("a")
    for bad in ("", 3, None, "x" * 256):
        with pytest.raises(execsvc.InvalidArgumentError, match="name"):
            svc.latest(bad)
    for bad in (-1, 1.5, "1", 2**64):
        with pytest.raises(execsvc.InvalidArgumentError, match="newer_than"):
            cell.get(newer_than=bad, timeout=0)
    with pytest.raises(execsvc.InvalidArgumentError, match="function"):
        cell.set(lambda: 0)
    assert cell.get() == (version, "a")
