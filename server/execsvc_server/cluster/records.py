"""The leader's keys and members on disk. Every method blocks."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from execsvc.cluster.store import Stored
from execsvc.cluster.view import ClusterView
from execsvc.errors import (
    DataLossError,
    FailedPreconditionError,
    ResourceExhaustedError,
    UnavailableError,
)

FORMAT_VERSION = 1
FILE_NAME = "cluster.db"

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE keys (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
    CREATE TABLE view (id INTEGER PRIMARY KEY CHECK (id = 0), json TEXT NOT NULL);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class Records:
    """The file is made at the first write, and is open only during one: they are rare."""

    def __init__(self, folder: str) -> None:
        self._path = Path(folder, FILE_NAME)

    def read(self) -> tuple[dict[str, Stored], ClusterView | None]:
        if not self._path.exists():
            return {}, None
        with self._transaction() as database:
            keys = dict(database.execute("SELECT key, value FROM keys"))
            row = database.execute("SELECT json FROM view").fetchone()
        try:
            return keys, row and ClusterView.from_wire(json.loads(row[0]))
        except (ValueError, LookupError, TypeError) as error:
            raise self._damaged(error) from None

    def set(self, key: str, value: Stored) -> None:
        with self._transaction() as database:
            database.execute("INSERT OR REPLACE INTO keys VALUES (?, ?)", (key, value))

    def delete(self, key: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM keys WHERE key = ?", (key,))

    def save_view(self, view: ClusterView, clear_keys: bool = False) -> None:
        with self._transaction() as database:
            text = json.dumps(view.to_wire())
            database.execute("INSERT OR REPLACE INTO view VALUES (0, ?)", (text,))
            if clear_keys:
                database.execute("DELETE FROM keys")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.touch(0o600)
            with contextlib.closing(sqlite3.connect(self._path)) as database:
                # EXTRA also syncs the folder once the journal is gone, which is the commit.
                database.execute("PRAGMA synchronous = EXTRA")
                self._check_format(database)
                with database:
                    yield database
        except (sqlite3.OperationalError, OSError) as error:
            is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            kind = ResourceExhaustedError if is_full else UnavailableError
            raise kind(f"cannot use {self._path} in data_dir: {error}") from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def _check_format(self, database: sqlite3.Connection) -> None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version == 0:
            database.executescript(_SCHEMA)
        elif version != FORMAT_VERSION:
            raise FailedPreconditionError(
                f"{self._path} in data_dir has format version {version}, and this execsvc reads "
                f"version {FORMAT_VERSION}; upgrade execsvc"
            )

    def _damaged(self, cause: Exception) -> DataLossError:
        return DataLossError(
            f"{self._path} in data_dir is damaged ({cause}); restore it from a backup, "
            "or delete it to start with no keys"
        )
