"""Which folders open, and that those refused are left as they were."""

import contextlib
import os
import shutil
import sqlite3
import stat

import pytest

from execsvc.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from execsvc_server.storage import checks, schema
from execsvc_server.storage.records import Damaged
from execsvc_server.storage.storage import Storage
from support.processes import Child
from support.stored_rows import LARGE, add, all_rows, overwrite, row, spoil


def run_sql(database, script):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def contents(folder):
    """SQLite may add an index and an empty log in order to read."""
    files = [folder / "queues.db", folder / "queues.db-wal", *folder.glob("payloads/*")]
    return {file: content for file in files if file.exists() and (content := file.read_bytes())}


def zero_a_page_of_items(database):
    page = database.stat().st_size // schema.PAGE_BYTES // 2
    overwrite(database, page * schema.PAGE_BYTES, bytes(schema.PAGE_BYTES))


def replace_with_another_programs(database):
    database.unlink()
    run_sql(database, "CREATE TABLE songs (title)")


@pytest.fixture
def database(storage, folder):
    storage.commit([add(range(1000), 1000), add([1000, 1001, 1002], LARGE)])
    storage.close()
    return folder / "queues.db"


def test_a_new_folder_is_private(tmp_path):
    folder = tmp_path / "odd ?#%20 name" / "data"
    with contextlib.closing(Storage.open(str(folder))):
        for path in (folder, folder / "queues.db", folder / "queues.db-wal"):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_a_path_that_cannot_be_a_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", tmp_path / "file" / "below"):
        with pytest.raises(FailedPreconditionError, match=r"data_dir .* writable folder"):
            Storage.open(str(path))
    with pytest.raises(InvalidArgumentError, match="data_dir"):
        Storage.open("")


def test_the_lock_names_its_holder_and_dies_with_it_despite_a_child(folder, open_storage):
    def hold(path):
        import os
        import time

        from execsvc_server.storage.storage import Storage

        storage = Storage.open(path)
        if os.fork() == 0:
            print("forked")
        time.sleep(60)
        storage.close()

    with Child(hold, str(folder)) as holder:
        holder.expect("forked")
        with pytest.raises(FailedPreconditionError, match=f"pid {holder.pid}"):
            open_storage()
        holder.kill()
        assert open_storage().queues() == []


def test_a_newer_format_is_refused_by_version(database, folder, open_storage):
    run_sql(database, "PRAGMA user_version = 7")
    before = contents(folder)
    with pytest.raises(FailedPreconditionError, match=r"version 7, .* version 2"):
        open_storage()
    assert contents(folder) == before


DAMAGE = {
    "garbage header": lambda database: overwrite(database, 0, b"garbage" * 20),
    "bad page size": lambda database: overwrite(database, 16, b"\x00\x07"),
    "halved": lambda database: os.truncate(database, database.stat().st_size // 2),
    "a byte short": lambda database: os.truncate(database, database.stat().st_size - 1),
    "zeroed page": zero_a_page_of_items,
    "empty": lambda database: os.truncate(database, 0),
    "missing": os.unlink,
    "foreign": replace_with_another_programs,
    "settings": lambda database: spoil(database, b"\xa4jobs"),
    "no items table": lambda database: run_sql(database, "DROP TABLE items_1"),
    "no extents table": lambda database: run_sql(database, "DROP TABLE extents"),
    "garbage log": lambda database: database.with_suffix(".db-wal").write_bytes(b"junk" * 99),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_database_is_refused_and_untouched(database, folder, open_storage, damage):
    damage(database)
    before = contents(folder)
    for _ in range(2):
        with pytest.raises(DataLossError, match=r"data_dir .* is damaged.* backup"):
            open_storage()
    assert contents(folder) == before


@pytest.mark.parametrize("damage", ["zeroed page", "halved", "empty", "missing"])
def test_a_log_is_not_moved_into_a_damaged_database(database, folder, open_storage, damage):
    open_storage().commit([add([2000])])
    crashed = shutil.copytree(folder, folder.with_name("crashed"))
    DAMAGE[damage](crashed / "queues.db")
    before = contents(crashed)
    with pytest.raises(DataLossError):
        Storage.open(str(crashed))
    assert contents(crashed) == before


def test_damage_met_in_use_stops_writes_and_the_next_start(
    database, folder, open_storage, monkeypatch
):
    monkeypatch.setattr(checks, "QUICK_CHECK_BYTES", 0)
    zero_a_page_of_items(database)
    storage = open_storage()
    storage.commit([add([2000])])
    before = contents(folder)
    with pytest.raises(DataLossError, match="backup"):
        all_rows(storage)
    with pytest.raises(DataLossError):
        storage.commit([add([2001])])
    with pytest.raises(DataLossError):
        open_storage()
    assert contents(folder) == before


def test_a_crash_during_creation_is_not_damage(folder, open_storage):
    folder.mkdir()
    (folder / "queues.new").write_bytes(b"half a data")
    (folder / "queues.new-journal").write_bytes(b"base")
    assert open_storage().queues() == []


def test_a_torn_last_commit_is_dropped_whole(storage, folder):
    storage.commit([add([0]), add([1], LARGE)])
    storage.commit([add([2]), add([3], LARGE)])
    crashed = shutil.copytree(folder, folder.with_name("crashed"))
    log = crashed / "queues.db-wal"
    os.truncate(log, log.stat().st_size - 100)
    with contextlib.closing(Storage.open(str(crashed))) as recovered:
        assert all_rows(recovered) == [row(0), row(1, LARGE)]
        assert recovered.queues()[0].size == 2


def test_only_the_damaged_bodies_are_lost(database, folder, open_storage):
    spoil(database, row(5, 1000).body[:20])
    (payloads,) = folder.glob("payloads/*")
    spoil(payloads, row(1000, LARGE).body[:20])
    os.truncate(payloads, payloads.stat().st_size - 1)
    storage = open_storage()

    def damaged():
        return [row.sequence for row in all_rows(storage) if isinstance(row.body, Damaged)]

    assert damaged() == [5, 1000, 1002]
    payloads.unlink()
    assert damaged() == [5, 1000, 1001, 1002]
