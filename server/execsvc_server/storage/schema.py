"""The database's format: its version, its tables, and how values are packed into them."""

import os
import sqlite3
import zlib
from pathlib import Path
from typing import Any

import msgpack

from execsvc_server.storage.failures import BadRecordError
from execsvc_server.storage.folder import Folder, sync_path

APPLICATION_ID = int.from_bytes(b"exsv")
FORMAT_VERSION = 2
"""Version 2 adds the marks. A folder stays at 1, which older daemons read, until it has one."""
PAGE_BYTES = 16384
BUSY_SECONDS = 5

_SHARED_TABLES = """
CREATE TABLE queues (
    id INTEGER PRIMARY KEY,
    dedupe_window INTEGER NOT NULL,
    size INTEGER NOT NULL DEFAULT 0,
    nbytes INTEGER NOT NULL DEFAULT 0,
    next_sequence INTEGER NOT NULL DEFAULT 0,
    settings BLOB NOT NULL,
    state BLOB NOT NULL
);
-- Apart from the items, so that a lease does not rewrite a body.
CREATE TABLE attempts (
    queue INTEGER, sequence INTEGER, attempts INTEGER, due REAL, error TEXT,
    PRIMARY KEY (queue, sequence)
) WITHOUT ROWID;
-- The ids of one commit to a row. `total` counts the queue's ids up to the end of that row.
CREATE TABLE recent_ids (
    queue INTEGER, total INTEGER, ids BLOB,
    PRIMARY KEY (queue, total)
) WITHOUT ROWID;
-- The parts of the payload files that are in use. All else in those files may be freed.
CREATE TABLE extents (
    file INTEGER, start INTEGER, length INTEGER, queue INTEGER,
    PRIMARY KEY (file, start)
) WITHOUT ROWID;
"""

# Three columns have no type, so that SQLite keeps 1, 1.0 and "1" apart.
ITEM_COLUMNS = """
    sequence INTEGER PRIMARY KEY, rank, since REAL, id, priority, nbytes INTEGER,
    checksum INTEGER, file INTEGER, start INTEGER, layout BLOB, body BLOB
"""

_MARKS_TABLE = """
CREATE TABLE IF NOT EXISTS marks (
    queue INTEGER, name TEXT, value BLOB NOT NULL,
    PRIMARY KEY (queue, name)
) WITHOUT ROWID
"""


def allow_marks(connection: sqlite3.Connection) -> None:
    """Inside the transaction that writes one. A daemon that overlooked it would double items."""
    if read_number(connection, "user_version") < 2:
        connection.execute(_MARKS_TABLE)
        connection.execute("PRAGMA user_version = 2")


def has_marks(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'marks'").fetchall())


def items_table(queue: int) -> str:
    return f"items_{queue:d}"


def create_database(folder: Folder) -> None:
    """Build an empty database under another name, so that a crash leaves all of it or none."""
    draft = folder.path / "queues.new"
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
    draft.touch(mode=0o600)
    connection = sqlite3.connect(draft, isolation_level=None)
    try:
        connection.executescript(f"""
            PRAGMA page_size = {PAGE_BYTES};
            PRAGMA synchronous = OFF;
            PRAGMA auto_vacuum = INCREMENTAL;
            BEGIN;
            PRAGMA application_id = {APPLICATION_ID};
            PRAGMA user_version = 1;
            {_SHARED_TABLES}
            COMMIT;
            PRAGMA journal_mode = WAL;
        """)
    finally:
        connection.close()
    sync_path(draft)
    os.rename(draft, folder.database)
    folder.sync()


def connect(folder: Folder, *, writable: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{folder.database.as_uri()}?mode={'rw' if writable else 'ro'}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=96,
    )
    # A flipped bit in an id or an error's text must not make a whole queue unreadable.
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def read_number(connection: sqlite3.Connection, pragma: str) -> int:
    return int(connection.execute(f"PRAGMA {pragma}").fetchall()[0][0])


def pack(value: object) -> bytes:
    """Return msgpack behind a checksum, since SQLite does not notice damage inside a value."""
    packed = msgpack.packb(value)
    return zlib.crc32(packed).to_bytes(4) + packed


def unpack(blob: object) -> Any:
    if not isinstance(blob, bytes) or zlib.crc32(blob[4:]).to_bytes(4) != blob[:4]:
        raise BadRecordError("a queue's settings, state or ids fail their checksum")
    return msgpack.unpackb(blob[4:], strict_map_key=False)


def id_to_column(item_id: str | int | None) -> str | int | bytes | None:
    """SQLite's integers have 64 bits with the sign, so a wider id goes in as a blob of digits."""
    if isinstance(item_id, int) and not -(2**63) <= item_id < 2**63:
        return b"%d" % item_id
    return item_id
