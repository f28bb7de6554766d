"""Queries. Each ends its statement before it returns, or the log could never be emptied."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

from execsvc.queues.entries import Key
from execsvc_server.storage.payloads import checksum_of
from execsvc_server.storage.records import Damaged, InFile, Row, StoredQueue
from execsvc_server.storage.schema import has_marks, items_table, unpack

PAGE_BODY_BYTES = 2**20

_FIELDS = """
    i.sequence, rank, since, id, priority, layout, nbytes, body, checksum, file, start,
    coalesce(attempts, 0), error, due
"""


def read_queues(connection: sqlite3.Connection) -> list[StoredQueue]:
    records = connection.execute(
        "SELECT id, settings, state, size, nbytes, next_sequence, dedupe_window FROM queues"
    ).fetchall()
    marks: dict[int, dict[str, Any]] = {}
    if has_marks(connection):
        for queue, name, value in connection.execute("SELECT * FROM marks").fetchall():
            marks.setdefault(queue, {})[name] = unpack(value)
    return [
        StoredQueue(
            queue,
            unpack(settings),
            unpack(state),
            size,
            nbytes,
            next_sequence,
            _read_recent_ids(connection, queue, window),
            marks.get(queue, {}),
        )
        for queue, settings, state, size, nbytes, next_sequence, window in records
    ]


def read_page(
    connection: sqlite3.Connection, queue: int, start: Key, ranked: bool, limit: int
) -> list[Row]:
    rows: list[Row] = []
    room = PAGE_BODY_BYTES
    for condition, values in _ranges_from(start, ranked):
        query = f"{_select(queue)} WHERE {condition} LIMIT ?"
        with _records(connection, query, (*values, limit - len(rows))) as records:
            for record in records:
                row = _to_row(record)
                rows.append(row)
                room -= len(row.layout) + (0 if type(row.body) is InFile else row.nbytes)
                if room <= 0 or len(rows) == limit:
                    return rows
    return rows


def read_row(connection: sqlite3.Connection, queue: int, sequence: int) -> Row | None:
    with _records(connection, f"{_select(queue)} WHERE i.sequence = ?", (sequence,)) as records:
        return next(map(_to_row, records), None)


def read_troubled(
    connection: sqlite3.Connection, queue: int, max_attempts: int | None, now: float
) -> list[Row]:
    # CROSS JOIN makes SQLite start from the attempts, which are few, and not from the items.
    query = f"""
        SELECT {_FIELDS} FROM attempts a CROSS JOIN {items_table(queue)} i
        ON i.sequence = a.sequence
        WHERE queue = ? AND (attempts >= ? OR due > ?) ORDER BY a.sequence
    """
    with _records(connection, query, (queue, max_attempts, now)) as records:
        return list(map(_to_row, records))


def _read_recent_ids(connection: sqlite3.Connection, queue: int, window: int) -> list[str | int]:
    ids: list[str | int] = []
    query = "SELECT ids FROM recent_ids WHERE queue = ? ORDER BY total"
    for (blob,) in connection.execute(query, (queue,)).fetchall():
        ids += unpack(blob)
    return ids[max(0, len(ids) - window) :]


def _ranges_from(start: Key, ranked: bool) -> list[tuple[str, tuple[float, ...]]]:
    rank, sequence = start
    if ranked:
        # With one comparison of pairs, SQLite would walk through all items of the same rank.
        return [
            ("rank = ? AND i.sequence >= ? ORDER BY i.sequence", (rank, sequence)),
            ("rank > ? ORDER BY rank, i.sequence", (rank,)),
        ]
    if rank > 0:
        return []
    return [("i.sequence >= ? ORDER BY i.sequence", (sequence if rank == 0 else -(2**63),))]


def _select(queue: int) -> str:
    return (
        f"SELECT {_FIELDS} FROM {items_table(queue)} i "
        f"LEFT JOIN attempts a ON a.queue = {queue:d} AND a.sequence = i.sequence"
    )


@contextlib.contextmanager
def _records(
    connection: sqlite3.Connection, query: str, values: tuple[object, ...]
) -> Iterator[Iterator[Any]]:
    """Run a query on a queue's table. A queue not yet committed, or dropped, has no items."""
    with contextlib.closing(connection.cursor()) as cursor:
        try:
            cursor.execute(query, values)
        except sqlite3.OperationalError as error:
            if not str(error).startswith("no such table: items_"):
                raise
        yield cursor


def _to_row(record: tuple[Any, ...]) -> Row:
    sequence, rank, since, item_id, priority, layout, nbytes, body = record[:8]
    checksum, file, start, attempts, error, due = record[8:]
    if type(item_id) is bytes:
        item_id = int(item_id) if item_id.removeprefix(b"-").isdigit() else None
    if type(layout) is not bytes or type(nbytes) is not int:
        layout, nbytes, body = b"", 0, Damaged("its record in the database is malformed")
    elif type(file) is int and type(start) is int and start >= 0:
        body = InFile(file, start, checksum)
    elif type(body) is not bytes or checksum_of(layout, body) != checksum:
        body = Damaged("its bytes in the database fail their checksum")
    return Row(sequence, rank, since, item_id, priority, layout, nbytes, body, attempts, error, due)
