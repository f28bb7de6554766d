"""The writing connection: transactions, checkpoints, and the length of the database file."""

import contextlib
import os
from collections.abc import Iterator

from execsvc_server.storage import disk, schema
from execsvc_server.storage.failures import is_no_space
from execsvc_server.storage.folder import Folder, size_of

_CHECKPOINT_BYTES = 8 * 2**20
_READER_WAIT_MS = 100


class Database:
    def __init__(self, folder: Folder) -> None:
        self._log = folder.log
        with contextlib.ExitStack() as opened:
            # Closing any descriptor of the file drops SQLite's locks, so this one goes last.
            self._descriptor = os.open(folder.database, os.O_RDWR)
            opened.callback(os.close, self._descriptor)
            self.connection = schema.connect(folder, writable=True)
            opened.callback(self.connection.close)
            self._page_bytes = schema.read_number(self.connection, "page_size")
            self.connection.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA fullfsync = ON;
                PRAGMA secure_delete = OFF;
                PRAGMA temp_store = MEMORY;
                PRAGMA cache_size = -8192;
                PRAGMA wal_autocheckpoint = {_CHECKPOINT_BYTES // self._page_bytes};
                PRAGMA journal_size_limit = {2 * _CHECKPOINT_BYTES};
            """)
            opened.pop_all()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        length = os.fstat(self._descriptor).st_size
        needed = 0
        self.connection.execute("BEGIN IMMEDIATE")
        try:
            yield
            # New pages reach the file at a later checkpoint. If it found no room for them, the
            # log could never start over, and not even an ack could be written.
            needed = schema.read_number(self.connection, "page_count") * self._page_bytes
            if needed > length:
                disk.allocate(self._descriptor, length, needed - length)
            self.connection.execute("COMMIT")
        except BaseException as error:
            self.connection.rollback()
            if needed > length and is_no_space(error):
                os.ftruncate(self._descriptor, length)
            raise

    def free_bytes(self) -> int:
        return schema.read_number(self.connection, "freelist_count") * self._page_bytes

    def log_bytes(self) -> int:
        return size_of(self._log)

    def vacuum(self, nbytes: int) -> None:
        """Cut up to `nbytes` of free pages from the database."""
        # `execute` would stop after the first page.
        self.connection.executescript(f"PRAGMA incremental_vacuum({nbytes // self._page_bytes})")

    def checkpoint(self, mode: str) -> None:
        """Move the log into the database, unless a reader such as a backup is in the way."""
        self.connection.execute(f"PRAGMA busy_timeout = {_READER_WAIT_MS}").fetchall()
        try:
            self.connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        finally:
            self.connection.execute(f"PRAGMA busy_timeout = {schema.BUSY_SECONDS * 1000}").close()

    def close(self) -> None:
        self.connection.close()

    def close_descriptor(self) -> None:
        os.close(self._descriptor)
