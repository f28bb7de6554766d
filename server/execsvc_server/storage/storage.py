"""A data folder in use: the one door to its database and its payload files."""

import contextlib
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self, TypeVar

from execsvc.errors import DataLossError, Error, InvalidArgumentError, ResourceExhaustedError
from execsvc.queues.entries import Key
from execsvc_server.storage import checks, disk, reads, schema
from execsvc_server.storage.database import Database
from execsvc_server.storage.edits import Edit, fold, halve
from execsvc_server.storage.failures import (
    FAILURES,
    disk_full,
    explain,
    explain_at_start,
    is_no_space,
    sqlite_code,
)
from execsvc_server.storage.folder import Folder
from execsvc_server.storage.payloads import PayloadFiles, list_files
from execsvc_server.storage.reclaim import Reclaimer
from execsvc_server.storage.records import Add, Change, Damaged, InFile, Row, StoredQueue
from execsvc_server.storage.spare import SpareSpace
from execsvc_server.storage.writes import QueueWriter

T = TypeVar("T")

_TIDY_STEPS_BEFORE_REFUSING = 64
_FAILED_WRITES = (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class Storage:
    """Every call blocks.

    One thread may query while one other is in `commit` or `tidy`, and any may call `read_file`.
    After a `DataLossError` nothing more is written.
    """

    @classmethod
    def open(cls, path: str) -> Self:
        if not path or "\0" in path:
            raise InvalidArgumentError(f"data_dir must be the path of a folder, not {path!r}")
        try:
            with contextlib.ExitStack() as opened:
                folder = Folder(path)
                opened.callback(folder.close)
                storage = cls._open_making_room(folder)
                opened.pop_all()
                return storage
        except FAILURES as error:
            raise explain_at_start(Path(path).absolute(), error) from error

    @classmethod
    def _open_making_room(cls, folder: Folder) -> Self:
        spare = SpareSpace(folder)
        try:
            return cls(folder, spare)
        except FAILURES as error:
            may_be_full = is_no_space(error) or sqlite_code(error) == sqlite3.SQLITE_IOERR
            if not may_be_full:
                raise
        spare.release()  # SQLite needs a little space even to read.
        try:
            return cls(folder, spare)
        except FAILURES as error:
            if spare.log_cannot_grow():
                raise disk_full(folder.path) from error
            raise

    def __init__(self, folder: Folder, spare: SpareSpace) -> None:
        self._folder = folder
        self._spare = spare
        self._loss: DataLossError | None = None
        self._is_closed = False
        if checks.is_new(folder):
            schema.create_database(folder)
        checks.verify(folder)
        self._database = Database(folder)
        self._reader = schema.connect(folder, writable=False)
        try:
            self._recover()
        except BaseException:
            self._close_database(checkpoint=False)
            raise

    def _recover(self) -> None:
        # This first query also opens the reader's files, while descriptors are plentiful.
        self._queues = {queue for (queue,) in self._reader.execute("SELECT id FROM queues")}
        ((last_file,),) = self._reader.execute("SELECT max(file) FROM extents").fetchall()
        self._files = PayloadFiles(self._folder.payloads, last_file or 0)
        self._reclaimer = Reclaimer(self._database, self._files)
        # A killed daemon may have left a commit in the log unsynced. It is about to be acted on.
        with self._folder.log.open("rb") as log:
            disk.sync(log.fileno())
        self._folder.sync()
        self._reclaimer.note_thinned(list_files(self._folder.payloads))
        if not self._spare.hold():
            self._spare.give_to_log()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._close_database(checkpoint=self._loss is None)
            self._spare.take_from_log()
            self._folder.close()

    def _close_database(self, *, checkpoint: bool) -> None:
        # The last connection to close moves the log into the database, if it is one that writes.
        if checkpoint:
            self._reader.close()
        self._database.close()
        self._reader.close()
        self._database.close_descriptor()

    def queues(self) -> list[StoredQueue]:
        return self._read(reads.read_queues)

    def read_page(self, queue: int, start: Key, ranked: bool, limit: int) -> list[Row]:
        """Return up to `limit` rows from `start` on. Fewer does not mean that there are no more."""
        return self._read(reads.read_page, queue, start, ranked, limit)

    def read_row(self, queue: int, sequence: int) -> Row | None:
        return self._read(reads.read_row, queue, sequence)

    def read_troubled(self, queue: int, max_attempts: int | None, now: float) -> list[Row]:
        """Return the rows that are out of attempts or not yet due."""
        return self._read(reads.read_troubled, queue, max_attempts, now)

    def read_file(self, row: Row, target: memoryview) -> Damaged | None:
        """Fill `target` with a large body. Once a row is removed, its body may read as damaged."""
        assert isinstance(row.body, InFile)
        try:
            return self._files.read(row.body, row.layout, target)
        except OSError as error:
            raise self._explain(error) from error

    def commit(self, changes: Sequence[Change]) -> None:
        """Apply all the changes durably, or none.

        On a full disk, a group that adds no item may go in as several transactions. Each change in
        such a group stands alone, and may be committed again.
        """
        if self._loss is not None:
            raise self._loss.copy()
        edits = fold(changes, self._queues)
        try:
            if any(type(change) is Add and change.is_new for change in changes):
                is_written = self._try_to_admit(edits)
            else:
                is_written = self._try_to_drain(edits)
        except FAILURES as error:
            raise self._explain(error) from error
        if not is_written:
            raise disk_full(self._folder.path)

    def tidy(self) -> bool:
        """Give some disk space back, and return whether to call again."""
        if self._loss is not None:
            return False
        try:
            return self._reclaim()
        except FAILURES as error:
            explained = self._explain(error)
            if isinstance(explained, ResourceExhaustedError):
                return False
            raise explained from error

    def _try_to_admit(self, edits: dict[int, Edit]) -> bool:
        """Write new items, which must leave the spare space whole."""
        if self._spare.hold() and self._try_to_write(edits):
            return True
        if not self._reclaimer.has_work():
            return False
        for _ in range(_TIDY_STEPS_BEFORE_REFUSING):
            if not self._reclaim():
                break
        return self._spare.hold() and self._try_to_write(edits)

    def _try_to_drain(self, edits: dict[int, Edit]) -> bool:
        """Write changes that may use the spare space, which the first failure releases."""
        if self._try_to_write(edits) or self._try_to_write(edits):
            return True
        # Scattered acks rewrite a page each, and may be too many for the room that the log has.
        parts = halve(edits)
        return bool(parts) and all(map(self._try_to_drain, parts))

    def _try_to_write(self, edits: dict[int, Edit]) -> bool:
        """Return False, with nothing changed, if the disk is full."""
        thinned_files: set[int] = set()
        try:
            with self._database.transaction():
                for queue, edit in edits.items():
                    writer = QueueWriter(self._database.connection, self._files, queue)
                    writer.apply(edit)
                    thinned_files |= writer.thinned_files
        except Exception as error:
            is_full = self._is_disk_full(error)
            # After an I/O error the commit may yet prove whole, and then it needs its payloads.
            if is_full or sqlite_code(error) != sqlite3.SQLITE_IOERR:
                self._files.undo()
            if not is_full:
                raise
            self._make_room()
            return False
        self._files.confirm()
        self._queues -= {queue for queue, edit in edits.items() if edit.drop}
        self._queues |= {queue for queue, edit in edits.items() if edit.create is not None}
        self._reclaimer.note_thinned(thinned_files)
        return True

    def _is_disk_full(self, error: Exception) -> bool:
        if getattr(error, "sqlite_errorcode", None) in _FAILED_WRITES:
            return self._spare.log_cannot_grow()
        return is_no_space(error)

    def _make_room(self) -> None:
        self._spare.release()
        try:
            self._database.checkpoint("TRUNCATE")
        except sqlite3.Error as error:
            # A size limit below the database's length fails this, and the log stays as it is.
            if not is_no_space(error) and error.sqlite_errorcode not in _FAILED_WRITES:
                raise
        self._spare.give_to_log()

    def _reclaim(self) -> bool:
        try:
            is_unfinished = self._reclaimer.step(is_disk_full=not self._spare.is_held)
        except FAILURES as error:
            if not self._is_disk_full(error):
                raise
            had_spare_space = self._spare.is_held
            self._make_room()
            return had_spare_space
        if not self._spare.hold():
            self._spare.give_to_log()
        return is_unfinished

    def _read(self, query: Callable[..., T], *arguments: object) -> T:
        try:
            return query(self._reader, *arguments)
        except FAILURES as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> Error:
        explained = explain(self._folder.path, error)
        if isinstance(explained, DataLossError):
            self._loss = explained
            self._folder.mark_damaged()
        return explained
