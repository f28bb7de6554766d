"""Turning a queue's edit into statements.

Python gives up the GIL several times for each statement, and a busy event loop is slow to hand it
back. So a statement covers many rows, in sizes that are powers of two to keep their cache small.
"""

import itertools
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast
from zlib import crc32

from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.storage.edits import Edit, Note
from execsvc_server.storage.payloads import Body, PayloadFiles
from execsvc_server.storage.records import CreateQueue, Row
from execsvc_server.storage.schema import (
    ITEM_COLUMNS,
    allow_marks,
    has_marks,
    id_to_column,
    items_table,
    pack,
)

_MAX_ROWS = 512
_STATEMENT_BYTES = 2**20
"""A cached statement keeps a copy of the values that it last ran with."""
_ITEM_WIDTH = ITEM_COLUMNS.count(",") + 1


class QueueWriter:
    """Applies one edit, inside the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection, files: PayloadFiles, queue: int) -> None:
        self.thinned_files: set[int] = set()
        """The payload files that lost an item."""
        self._connection = connection
        self._execute = connection.execute
        self._max_values = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        self._files = files
        self._queue = queue
        self._table = items_table(queue)
        self._size_change = 0
        self._nbytes_change = 0

    def apply(self, edit: Edit) -> None:
        if edit.drop:
            self._drop()
        if edit.create is not None:
            self._create(edit.create)
        if edit.removed:
            self._remove(edit.removed)
        if edit.added and not self._add_like(edit.added.values()):
            self._add(edit.added.values())
        if edit.notes:
            self._note(edit.notes.values())
        if edit.recent_ids:
            self._remember(edit.recent_ids)
        if edit.state is not None:
            self._execute(
                "UPDATE queues SET state = ? WHERE id = ?", (pack(edit.state), self._queue)
            )
        if edit.marks:
            self._mark(edit.marks)
        if self._size_change or edit.next_sequence:
            self._execute(
                "UPDATE queues SET size = size + ?, nbytes = nbytes + ?, "
                "next_sequence = max(next_sequence, ?) WHERE id = ?",
                (self._size_change, self._nbytes_change, edit.next_sequence, self._queue),
            )

    def _create(self, change: CreateQueue) -> None:
        self._execute(
            "INSERT INTO queues (id, dedupe_window, settings, state) VALUES (?, ?, ?, ?)",
            (self._queue, change.dedupe_window, pack(change.settings), pack({})),
        )
        self._execute(f"CREATE TABLE {self._table} ({ITEM_COLUMNS})")
        if change.ranked:
            self._execute(f"CREATE INDEX {self._table}_by_rank ON {self._table} (rank)")

    def _drop(self) -> None:
        queue = (self._queue,)
        files = self._execute("SELECT DISTINCT file FROM extents WHERE queue = ?", queue)
        self.thinned_files.update(file for (file,) in files.fetchall())
        self._files.forget(self._queue)
        self._execute(f"DROP TABLE {self._table}")
        self._execute("DELETE FROM queues WHERE id = ?", queue)
        for table in ("attempts", "recent_ids", "extents"):
            self._execute(f"DELETE FROM {table} WHERE queue = ?", queue)
        if has_marks(self._connection):
            self._execute("DELETE FROM marks WHERE queue = ?", queue)

    def _mark(self, marks: dict[str, Any]) -> None:
        allow_marks(self._connection)
        for name, value in marks.items():
            key = (self._queue, name)
            if value is None:
                self._execute("DELETE FROM marks WHERE queue = ? AND name = ?", key)
            else:
                self._execute("INSERT OR REPLACE INTO marks VALUES (?, ?, ?)", (*key, pack(value)))

    def _remove(self, sequences: set[int]) -> None:
        for condition, values in self._conditions(sequences):
            items = f"FROM {self._table} WHERE {condition}"
            attempts = f"FROM attempts WHERE queue = {self._queue:d} AND {condition}"
            ((count, nbytes, files, has_attempts),) = self._execute(
                "SELECT count(*), total(nbytes), group_concat(DISTINCT CAST(file AS INTEGER)), "
                f"EXISTS (SELECT 1 {attempts}) {items}",
                values,
            ).fetchall()
            if files:
                self.thinned_files.update(map(int, files.split(",")))
                self._execute(
                    "DELETE FROM extents WHERE (file, start) IN "
                    f"(SELECT file + 0, start + 0 {items})",
                    values,
                )
            if has_attempts:
                self._execute(f"DELETE {attempts}", values)
            if count:
                self._execute(f"DELETE {items}", values)
            self._size_change -= count
            self._nbytes_change -= int(nbytes)

    def _conditions(self, sequences: set[int]) -> Iterator[tuple[str, Sequence[int]]]:
        """Cover the sequences with conditions, whose numbered values can be used twice."""
        first, last = min(sequences), max(sequences)
        if last - first + 1 == len(sequences):
            yield "sequence BETWEEN ?1 AND ?2", (first, last)
            return
        ordered = sorted(sequences)
        for start in range(0, len(ordered), _MAX_ROWS):
            values = ordered[start : start + _MAX_ROWS]
            size = next(size for size in _IN_LISTS if size >= len(values))
            yield _IN_LISTS[size], values + values[-1:] * (size - len(values))

    def _add_like(self, rows: Collection[Row]) -> bool:
        """Add small items that differ only in their bodies, if that is what these are.

        Binding a value costs as much as storing it, and this binds three for each row, not eleven.
        """
        sequences, ranks, sinces, ids, priorities, layouts, sizes, bodies, *_ = zip(
            *rows, strict=True
        )
        layout, nbytes = layouts[0], sizes[0]
        is_plain = not any(ranks) and {*sinces, *ids, *priorities} == {None}
        if not is_plain or nbytes >= INLINE_BYTES or {*layouts, *sizes} != {layout, nbytes}:
            return False
        checksums = map(crc32, bodies, itertools.repeat(crc32(layout)))
        self._insert(
            f"INSERT OR FAIL INTO {self._table} (sequence, checksum, body, rank, nbytes, layout) "
            "SELECT column1, column2, column3, 0, ?, ? FROM (VALUES {})",
            3,
            list(itertools.chain.from_iterable(zip(sequences, checksums, bodies, strict=True))),
            min(_MAX_ROWS, _STATEMENT_BYTES // (nbytes + 1)),
            shared=[nbytes, layout],
        )
        self._size_change += len(rows)
        self._nbytes_change += len(rows) * nbytes
        return True

    def _add(self, rows: Collection[Row]) -> None:
        values: list[Any] = []
        large: list[tuple[int, bytes, Body]] = []
        total = longest = 0
        for sequence, rank, since, item_id, priority, layout, nbytes, stored, _, _, _ in rows:
            body: Any = stored
            total += nbytes
            if item_id is not None:
                item_id = cast(Any, id_to_column(item_id))
            length = len(body)
            if length >= INLINE_BYTES:
                large.append((len(values), layout, body))
                checksum, body = 0, None
            else:
                checksum = crc32(body, crc32(layout))
                if length > longest:
                    longest = length
            values += (sequence, rank, since, item_id, priority, nbytes)
            values += (checksum, None, None, layout, body)
        if large:
            self._put_in_files(large, values)
        most = min(_MAX_ROWS, _STATEMENT_BYTES // (longest + 1))
        # OR FAIL spares SQLite a journal for the statement. The caller rolls everything back.
        self._insert(f"INSERT OR FAIL INTO {self._table} VALUES {{}}", _ITEM_WIDTH, values, most)
        self._size_change += len(rows)
        self._nbytes_change += total

    def _put_in_files(self, large: list[tuple[int, bytes, Body]], values: list[Any]) -> None:
        """Write large bodies out, and fill in the checksum, file and start of their rows."""
        places = self._files.append(self._queue, [(layout, body) for _, layout, body in large])
        extents: list[int] = []
        for (row_start, _, body), place in zip(large, places, strict=True):
            values[row_start + 6 : row_start + 9] = place.checksum, place.file, place.offset
            extents += (place.file, place.offset, len(body), self._queue)
        self._insert("INSERT OR FAIL INTO extents VALUES {}", 4, extents)

    def _note(self, notes: Collection[Note]) -> None:
        self._insert(
            "INSERT OR REPLACE INTO attempts (queue, sequence, attempts, error, due) "
            f"SELECT {self._queue:d}, column1, column2, column3, column4 FROM (VALUES {{}}) "
            f"WHERE EXISTS (SELECT 1 FROM {self._table} WHERE sequence = column1)",
            4,
            [value for note in notes for value in note],
        )

    def _remember(self, ids: list[str | int]) -> None:
        total = "(SELECT coalesce(max(total), 0) FROM recent_ids WHERE queue = ?1)"
        self._execute(
            f"INSERT INTO recent_ids VALUES (?1, {total} + ?2, ?3)",
            (self._queue, len(ids), pack(ids)),
        )
        self._execute(
            "DELETE FROM recent_ids WHERE queue = ?1 "
            f"AND total <= {total} - (SELECT dedupe_window FROM queues WHERE id = ?1)",
            (self._queue,),
        )

    def _insert(
        self,
        template: str,
        width: int,
        values: list[Any],
        most: int = _MAX_ROWS,
        shared: Sequence[Any] = (),
    ) -> None:
        """Run `template` over rows of `width` values, which lie end to end in `values`."""
        most = min(most, (self._max_values - len(shared)) // width)
        marks = f"({','.join('?' * width)})"
        done = 0
        while left := (len(values) - done) // width:
            count = 1 << (min(left, most).bit_length() - 1)
            end = done + count * width
            self._execute(template.format(",".join([marks] * count)), [*shared, *values[done:end]])
            done = end


_IN_LISTS = {
    size: f"sequence IN ({','.join(f'?{number + 1}' for number in range(size))})"
    for size in (8, 64, _MAX_ROWS)
}
