"""What is still true after kill -9.

Each story runs up to its `yield`, then their one daemon is killed and restarted, and each goes on.
"""

import pickle

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess
from support.durable import ROOMY, drain, item, number_of, put_all
from support.waiting import wait_for_stats

LARGE = 100_000
STORIES = []


def story(function):
    STORIES.append(function)
    return function


@pytest.fixture(scope="module")
def after_the_crash(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories") / "data"
    with DaemonProcess("--data-dir", folder) as daemon, execsvc.connect(daemon.unix) as svc:
        halves = {each: each(svc, each.__name__) for each in STORIES}
        for half in halves.values():
            next(half)
        daemon.restart()
        yield halves
        assert [path.name for path in folder.parent.iterdir()] == ["data"]


@story
def settings(svc, name):
    given = {
        "durable": True,
        "capacity": 7,
        "max_bytes": 12345,
        "order": "fifo",
        "on_full": "drop_oldest",
        "max_age": 3600.5,
        "max_attempts": 4,
        "dead_letter": "graveyard",
        "dedupe_window": 9,
        "writers": 2,
        "spec": {"x": execsvc.Spec("float32", (None, 2))},
    }
    svc.queue(name, **given)
    yield
    q = svc.queue(name, create=False)
    assert {setting: getattr(q, setting) for setting in given} == given
    assert svc.queue("graveyard", create=False).durable
    with pytest.raises(execsvc.AlreadyExistsError, match="capacity"):
        svc.queue(name, capacity=8)
    with pytest.raises(execsvc.InvalidArgumentError):
        q.enqueue({"x": np.ones((1, 3), "float32")})


@story
def order_of_small_and_large_items(svc, name):
    q = svc.queue(name, durable=True)
    for number in range(8):
        q.enqueue(item(number, LARGE if number % 2 else 10))
    assert number_of(q.dequeue()) == 0
    before = q.stats()
    yield
    assert (q.size(), q.stats()["bytes"]) == (7, before["bytes"])
    q.enqueue(item(8))
    assert drain(q) == [*range(1, 9)]


@story
def references_to_durable_queues_alone(svc, name):
    q, fleeting = svc.queue(name, durable=True), svc.queue(name + ".memory")
    q.enqueue("kept")
    reference = pickle.dumps(q)
    yield
    assert pickle.loads(reference).dequeue(timeout=0) == "kept"
    with pytest.raises(execsvc.NotFoundError):
        fleeting.size()


@story
def deletion(svc, name):
    old = svc.queue(name, durable=True)
    old.enqueue(item(0, LARGE))
    old.delete()
    svc.queue(name, durable=True).enqueue(item(1))
    svc.queue(name + ".gone", durable=True).delete()
    yield
    assert name + ".gone" not in svc.queues()
    with pytest.raises(execsvc.NotFoundError):
        old.size()
    assert drain(svc.queue(name)) == [1]


@story
def the_room_that_items_take(svc, name):
    q = svc.queue(name, durable=True, capacity=2)
    put_all(q, range(2))
    yield
    with pytest.raises(execsvc.DeadlineExceededError):
        q.enqueue(item(2), timeout=0)
    assert drain(q) == [0, 1]


@story
def items_on_disk_are_there_for_a_timeout_of_zero(svc, name):
    q = svc.queue(name, durable=True)
    put_all(q, range(6), LARGE)
    yield
    assert number_of(q.dequeue(timeout=0)) == 0
    assert q.dequeue_batch(2, timeout=0)["number"].tolist() == [1, 2]
    with q.lease(timeout=0) as lease:
        assert number_of(lease.item) == 3
    with q.lease_batch(2, timeout=0) as leases:
        assert [number_of(lease.item) for lease in leases] == [4, 5]


@story
def attempts_and_the_last_error(svc, name):
    q = svc.queue(name, durable=True)
    q.enqueue("job", id="first")
    q.lease().nack(error="no luck")
    yield
    with q.lease(timeout=0) as lease:
        assert (lease.item, lease.id, lease.attempt, lease.error) == ("job", "first", 2, "no luck")


@story
def an_open_lease_returns_as_an_attempt_and_an_acked_one_does_not(svc, name):
    q = svc.queue(name, durable=True)
    put_all(q, range(3))
    held = q.lease(ttl=None)
    q.lease().ack()
    yield
    with pytest.raises(execsvc.Error):
        held.ack()
    seen = [(number_of(each.item), each.attempts) for each in q.peek(9)]
    assert seen == [(0, 1), (2, 0)]


@story
def delays(svc, name):
    q = svc.queue(name, durable=True)
    put_all(q, range(3))
    q.lease().nack(delay=3600)
    q.lease().nack(delay=0.3)
    yield
    assert sorted(number_of(q.dequeue(timeout=20)) for _ in range(2)) == [1, 2]
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue(timeout=0)
    wait_for_stats(q, size=1, delayed=1)


@story
def closed_state(svc, name):
    ended, failed = svc.queue(name, durable=True), svc.queue(name + ".failed", durable=True)
    ended.enqueue("last")
    ended.close()
    failed.close(error="the camera broke")
    yield
    with pytest.raises(execsvc.QueueClosedError):
        ended.enqueue("more")
    assert list(ended) == ["last"]
    with pytest.raises(execsvc.AbortedError, match="the camera broke"):
        failed.dequeue(timeout=0)


@story
def dedupe_ids_within_the_window(svc, name):
    q = svc.queue(name, durable=True, dedupe_window=3)
    for number, item_id in enumerate(["forgotten", "acked", 7, 2**63 - 1]):
        q.enqueue(item(number), id=item_id)
    assert drain(q) == [0, 1, 2, 3]
    yield
    for number, item_id in enumerate(["acked", 7, 2**63 - 1, "7", "forgotten"]):
        q.enqueue(item(number), id=item_id)
    assert drain(q) == [3, 4]


@story
def priorities(svc, name):
    q = svc.queue(name, durable=True, order="priority")
    for number, priority in enumerate([2, -1.5, 2, 0, 2**62 + 1, 2**62]):
        q.enqueue(item(number), priority=priority)
    yield
    q.enqueue(item(6), priority=2)
    assert [each.priority for each in q.peek(2)] == [-1.5, 0]
    assert drain(q) == [1, 3, 0, 2, 6, 5, 4]


@story
def shuffling(svc, name):
    q = svc.queue(name, durable=True, order="shuffle")
    put_all(q, range(100))
    taken = [number_of(q.dequeue()) for _ in range(10)]
    yield
    put_all(q, range(100, 200))
    rest = drain(q)
    assert sorted(taken + rest) == [*range(200)]
    assert 10 < sum(number >= 100 for number in rest[:95]) < 85


@story
def drops(svc, name):
    newest = svc.queue(name, durable=True, capacity=3, on_full="drop_oldest")
    put_all(newest, range(5))
    fresh = svc.queue(name + ".fresh", durable=True, max_age=0.5)
    fresh.enqueue("stale")
    yield
    newest.enqueue(item(5))
    assert drain(newest) == [3, 4, 5]
    wait_for_stats(fresh, size=0)


@story
def dead_letters(svc, name):
    q = svc.queue(name, durable=True, max_attempts=1)
    q.enqueue(item(0, LARGE), id="nacked")
    q.enqueue(item(1, LARGE), id="held")
    q.lease().nack(error="poison")
    held = q.lease(ttl=None)
    yield
    dead = svc.queue(name + ".dead", create=False)
    wait_for_stats(dead, size=2)
    letters = dead.peek(2)
    assert [(each.id, each.attempts) for each in letters] == [("nacked", 1), (held.id, 1)]
    assert (letters[0].error, q.size()) == ("poison", 0)
    assert dead.redrive() == 2
    assert drain(q) == [0, 1]


@story
def a_redrive_and_a_forward(svc, name):
    q, results = svc.queue(name, durable=True, max_attempts=1), svc.queue("results", durable=True)
    put_all(q, range(2))
    q.lease().ack(forward=(results, item(10, LARGE)))
    q.lease().nack()
    dead = svc.queue(name + ".dead")
    wait_for_stats(dead, size=1)
    dead.redrive(to=q)
    yield
    assert [each.attempts for each in q.peek(9)] == [0]
    assert (drain(q), drain(dead), drain(results)) == ([1], [], [10])


@story
def finished_writers(svc, name):
    q = svc.queue(name, durable=True, writers=2)
    put_all(q, [0])
    yield
    assert not q.is_closed()
    put_all(q, [1])
    assert [number_of(each) for each in q] == [0, 1]


@story
def a_writer_that_was_cut_off(svc, name):
    q = svc.queue(name, durable=True, writers=2)
    writer = q.writer()
    writer.put("confirmed")
    writer.flush()
    yield
    assert q.dequeue(timeout=0) == "confirmed"
    with pytest.raises(execsvc.AbortedError):
        q.dequeue(timeout=20)


@story
def stream_nodes(svc, name):
    source, sink = svc.queue(name, durable=True), svc.queue(name + ".sink", durable=True)
    source.enqueue_batch(np.arange(4.0)[:, None] * np.ones(LARGE // 8))
    with svc.stream() as stream:
        stream.enqueue(sink, stream.dequeue(source) + 10)
    yield
    with svc.stream() as stream:
        stream.enqueue(sink, stream.dequeue(source) + 10)
        assert stream.dequeue_batch(source, 2).result()[:, -1].tolist() == [2, 3]
    assert sink.dequeue_batch(2, timeout=0)[:, -1].tolist() == [10, 11]
    assert source.size() == 0


@story
def names_that_look_like_paths_or_sql(svc, _name):
    names = ["..", "../escape", "a/b", "queues.db", "x'; DROP TABLE queues; --", "é" * 200]
    names += ["Case", "case", "items_1"]
    for number, name in enumerate(names):
        svc.queue(name, **ROOMY).enqueue(item(number, LARGE))
    yield
    for number, name in enumerate(names):
        assert drain(svc.queue(name, create=False)) == [number]


@pytest.mark.parametrize("each", STORIES, ids=lambda each: each.__name__)
def test_a_crash_keeps(after_the_crash, each):
    assert next(after_the_crash[each], "the end") == "the end"
