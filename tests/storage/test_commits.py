"""What a commit stores, checked against a model that applies one change at a time."""

import contextlib
import sqlite3
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from execsvc.errors import InternalError
from execsvc.wire.limits import INLINE_BYTES
from execsvc_server.storage import schema
from execsvc_server.storage.edits import Edit, fold, halve
from execsvc_server.storage.records import (
    Add,
    CreateQueue,
    DropQueue,
    InFile,
    NoteAttempts,
    Remove,
    SaveState,
    StoredQueue,
)
from execsvc_server.storage.storage import Storage
from support.stored_rows import LARGE, add, all_rows, row, tidy_fully

WINDOW = 3
queues = st.sampled_from([1, 1, 1, 2])
sequences = st.integers(0, 7)
ids = st.sampled_from([1, "1", "é\0", -(2**63), 2**64 - 1])
errors = st.sampled_from([None, "", "boom"])
times = st.sampled_from([None, 5.0, 50.0])
rows = st.builds(
    row,
    sequences,
    st.sampled_from([0, 10, INLINE_BYTES - 1, INLINE_BYTES]),
    rank=st.sampled_from([-1.5, 0, 1, 2**62, float("inf")]),
    since=times,
    id=st.none() | ids,
    attempts=st.integers(0, 2),
    error=errors,
    due=times,
)
adds = st.builds(
    Add,
    queues,
    st.lists(rows, max_size=5, unique_by=lambda row: row.sequence),
    st.lists(ids, max_size=4),
    st.booleans(),
)
changes = st.one_of(
    adds,
    adds.map(lambda change: change._replace(is_new=False)),
    st.builds(Remove, queues, st.lists(sequences, max_size=5)),
    st.builds(
        NoteAttempts,
        queues,
        st.lists(st.tuples(sequences, st.integers(0, 3), errors, times), max_size=3),
    ),
    st.builds(SaveState, queues, st.fixed_dictionaries({"closed": st.binary(max_size=2)})),
    st.builds(CreateQueue, queues, st.just({"spec": b"\xff"}), st.just(True), st.just(WINDOW)),
    st.builds(DropQueue, queues),
)


class Model:
    def __init__(self):
        self.queues = {}
        self.rows = {}

    def allows(self, change):
        if isinstance(change, Add) and change.is_new:
            return not any(row.sequence in self.rows.get(change.queue, ()) for row in change.rows)
        return not (isinstance(change, CreateQueue) and change.queue in self.queues)

    def apply(self, change):
        number = change.queue
        if isinstance(change, CreateQueue):
            self.queues[number] = StoredQueue(number, change.settings, {}, 0, 0, 0, [])
            self.rows[number] = {}
        if number not in self.queues:
            return
        queue, held = self.queues[number], self.rows[number]
        match change:
            case DropQueue():
                del self.queues[number], self.rows[number]
                return
            case SaveState(_, state):
                queue = queue._replace(state=state)
            case Add(_, rows, recent_ids):
                held.update({row.sequence: row for row in rows})
                queue = queue._replace(
                    next_sequence=max([queue.next_sequence, *(row.sequence + 1 for row in rows)]),
                    recent_ids=(queue.recent_ids + recent_ids)[-WINDOW:],
                )
            case Remove(_, sequences):
                for sequence in sequences:
                    held.pop(sequence, None)
            case NoteAttempts(_, notes):
                for key, attempts, error, due in notes:
                    if key in held:
                        held[key] = held[key]._replace(attempts=attempts, error=error, due=due)
        nbytes = sum(row.nbytes for row in held.values())
        self.queues[number] = queue._replace(size=len(held), nbytes=nbytes)

    def check(self, storage):
        assert storage.queues() == sorted(self.queues.values())
        for number in (1, 2):
            held = sorted(self.rows.get(number, {}).values())
            in_order = sorted(held, key=lambda row: row.rank)
            assert all_rows(storage, number, ranked=True, limit=2) == in_order
            troubled = [row.sequence for row in held if row.attempts >= 2 or (row.due or 0) > 10]
            assert [row.sequence for row in storage.read_troubled(number, 2, 10)] == troubled


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 3)  # Each one syncs a new folder.
@given(st.lists(st.tuples(st.lists(changes, max_size=8), st.booleans()), max_size=6))
def test_groups_of_changes_act_like_the_changes_one_by_one(groups):
    model = Model()
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.closing(Storage.open(folder)) as storage:
            for group, tidies in [([CreateQueue(1, {}, True, WINDOW)], False), *groups]:
                allowed = []
                for change in filter(model.allows, group):
                    model.apply(change)
                    allowed.append(change)
                storage.commit(allowed)
                if tidies:
                    tidy_fully(storage)
                model.check(storage)
        with contextlib.closing(Storage.open(folder)) as storage:
            model.check(storage)


@pytest.mark.parametrize("max_values", [999, 32766], ids=["sqlite-3.31", "later"])
def test_groups_may_be_larger_than_any_statement(open_storage, monkeypatch, max_values):
    connect = schema.connect

    def connect_with_limit(folder, writable):
        connection = connect(folder, writable=writable)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, max_values)
        return connection

    monkeypatch.setattr(schema, "connect", connect_with_limit)
    storage = open_storage()
    storage.commit([CreateQueue(1, {}, False, 0), add(range(3001))])
    storage.commit([NoteAttempts(1, [(n, 1, None, None) for n in range(3001)])])
    storage.commit([Remove(1, range(0, 3001, 2))])
    assert all_rows(storage) == [row(n, attempts=1) for n in range(1, 3001, 2)]
    assert storage.queues()[0][3:6] == (1500, 1500 * 16, 3001)


def test_a_commit_that_fails_changes_nothing(storage, folder):
    storage.commit([add([0])])
    with pytest.raises(InternalError):
        storage.commit([CreateQueue(2, {}, False, 0), add([0], LARGE, queue=2), add([1, 0])])
    assert [queue.size for queue in storage.queues()] == [1]
    assert all_rows(storage) == [row(0)]
    assert list((folder / "payloads").iterdir()) == []


def test_bodies_may_come_as_views_and_numbers_keep_their_type(storage):
    originals = [row(0, 0, priority=1), row(1, 9, priority=1.0), row(2, LARGE, id="7")]
    views = [original._replace(body=memoryview(original.body)) for original in originals]
    storage.commit([Add(1, views, [], True)])
    assert repr(all_rows(storage)) == repr(originals)


def test_one_row_is_found_by_its_sequence(storage):
    storage.commit([add([3]), add([4], LARGE)])
    assert storage.read_row(1, 3) == row(3)
    assert isinstance(storage.read_row(1, 4).body, InFile)
    assert storage.read_row(1, 5) is None
    assert storage.read_row(9, 3) is None


def test_a_page_that_stops_early_leaves_no_stale_view(storage):
    storage.commit([add(range(100), 30_000)])
    assert 1 <= len(storage.read_page(1, (0, 0), False, 100)) < 40
    storage.commit([Remove(1, range(100))])
    assert storage.read_row(1, 99) is None


def test_reads_do_not_walk_through_the_backlog(storage):
    storage.commit([CreateQueue(2, {}, True, 0), add(range(5000), queue=2)])
    steps = []
    storage._reader.set_progress_handler(lambda: steps.append(1), 10)
    assert storage.queues()[1].size == 5000
    assert len(storage.read_page(2, (0, 4990), True, 5)) == 5
    assert len(storage.read_page(2, (-1, 0), True, 5)) == 5
    assert storage.read_troubled(2, 1, 0) == []
    assert len(steps) < 200


def test_acks_split_in_two_and_a_forward_never_does():
    acks = [Remove(1, [5, 1, 3]), NoteAttempts(2, [(7, 1, None, None)]), SaveState(1, {"a": 1})]
    first, second = halve(fold(acks, {1, 2}))
    assert first == {1: Edit(removed={1, 3})}
    assert second == {1: Edit(removed={5}, state={"a": 1}), 2: Edit(notes={7: (7, 1, None, None)})}
    assert halve(fold([*acks, add([0], queue=2)], {1, 2})) == []
