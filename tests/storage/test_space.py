"""Disk space comes back, and running out of it or of descriptors loses nothing."""

import contextlib
import resource

import pytest

from execsvc.errors import ResourceExhaustedError
from execsvc_server.storage import payloads
from execsvc_server.storage.records import CreateQueue, DropQueue, Remove
from support.platforms import needs_linux
from support.stored_rows import LARGE, add, all_rows, disk_use, row, tidy_fully

MIB = 2**20


@contextlib.contextmanager
def limited(kind, value):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (value, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.sampled
@pytest.mark.parametrize("nbytes", [10_000, LARGE])
@pytest.mark.parametrize("change", [Remove(1, range(3000)), DropQueue(1)], ids=["remove", "drop"])
def test_items_that_go_give_their_space_back(storage, folder, nbytes, change):
    empty = disk_use(folder)
    storage.commit([add(range(20 * MIB // nbytes), nbytes)])
    assert disk_use(folder) > empty + 19 * MIB
    storage.commit([change])
    tidy_fully(storage)
    assert disk_use(folder) < empty + 3 * MIB


@needs_linux
def test_one_item_left_does_not_hold_its_whole_file(storage, folder):
    storage.commit([add(range(50), LARGE)])
    storage.commit([Remove(1, [n for n in range(50) if n != 20])])
    tidy_fully(storage)
    assert disk_use(folder / "payloads") < 2 * LARGE
    storage.commit([add([50], LARGE)])
    assert all_rows(storage) == [row(20, LARGE), row(50, LARGE)]


def test_a_finished_file_goes_with_its_last_item(storage, folder, monkeypatch):
    monkeypatch.setattr(payloads, "FILE_BYTES", 2 * LARGE)
    storage.commit([add(range(6), LARGE)])
    assert len(list(folder.glob("payloads/*"))) == 3
    storage.commit([Remove(1, range(3))])
    assert len(list(folder.glob("payloads/*"))) == 2
    assert all_rows(storage) == [row(n, LARGE) for n in (3, 4, 5)]


def test_orphans_go_at_the_start_and_strangers_stay(storage, folder, open_storage):
    storage.commit([add([0], LARGE)])
    (in_use,) = folder.glob("payloads/*")
    stranger = folder / "payloads" / "notes.txt"
    stranger.touch()
    (folder / "payloads" / "0000000009.bin").write_bytes(b"never committed")
    assert all_rows(open_storage()) == [row(0, LARGE)]
    assert set(folder.glob("payloads/*")) == {in_use, stranger}


@pytest.mark.parametrize("nbytes", [10_000, LARGE])
def test_a_size_limit_refuses_the_commit_and_frees_what_it_wrote(storage, folder, nbytes):
    storage.commit([add(range(3), nbytes)])
    before = disk_use(folder)
    too_many = add(range(3, 8 * MIB // nbytes), nbytes)
    with limited(resource.RLIMIT_FSIZE, 6 * MIB):
        with pytest.raises(ResourceExhaustedError, match="data_dir"):
            storage.commit([Remove(1, [0]), CreateQueue(2, {}, False, 0), too_many])
        assert disk_use(folder) <= before
        assert [queue.size for queue in storage.queues()] == [3]
        storage.commit([Remove(1, [0])])
    storage.commit([add([3], nbytes)])
    assert all_rows(storage) == [row(n, nbytes) for n in (1, 2, 3)]


def test_without_descriptors_only_large_bodies_are_refused(storage):
    storage.commit([add([0], LARGE)])
    with limited(resource.RLIMIT_NOFILE, 0):
        with pytest.raises(ResourceExhaustedError, match="ulimit"):
            storage.commit([add([1], LARGE)])
        with pytest.raises(ResourceExhaustedError, match="ulimit"):
            storage.read_file(storage.read_row(1, 0), memoryview(bytearray(LARGE)))
        storage.commit([add([2])])
        storage.tidy()
    storage.commit([add([3], LARGE)])
    assert all_rows(storage) == [row(0, LARGE), row(2), row(3, LARGE)]
