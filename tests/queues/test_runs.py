"""Small items that are alike travel together, and nobody can tell."""

import itertools
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import execsvc
from execsvc.queues.core import QueueCore
from execsvc.queues.events import Consumer, Delivered, Producer
from execsvc.queues.settings import QueueSettings
from execsvc_server.memory.payload import Payload
from support.item_strategies import assert_same
from support.waiting import wait_for_stats

COUNT = 600
KINDS = {
    "floats": lambda n: np.full(256, n, "f4"),
    "ending in zeros": lambda n: np.array([n % 256, 0, 0], "u1"),
    "no axes": lambda n: np.array(n),
    "64 axes": lambda n: np.full((1,) * 64, n),
    "empty": lambda n: np.zeros((2, 0)),
    "big-endian": lambda n: np.full((2, 3), n, ">f8"),
    "records": lambda n: np.array([(n, [1, 2])], [("a", "i2"), ("b", "f8", 2)]),
    "dicts": lambda n: {"x": np.full(3, n), "n": n},
    "text of many lengths": lambda n: "x" * (n // 20),
    "one length, two layouts": lambda n: np.full(4, n, "i4" if n % 50 else "f4"),
}


def by_reader(q):
    with q.reader(prefetch=COUNT) as reader:
        return [reader.get() for _ in range(COUNT)]


def by_leases(q):
    with q.lease_batch(COUNT) as batch:
        return [lease.item for lease in batch]


def by_peek(q):
    return [each.item for each in q.peek(COUNT)]


def filled(svc, name, make):
    q = svc.queue(name, capacity=COUNT)
    with q.writer() as writer:
        for n in range(COUNT):
            writer.put(make(n))
    return q


@pytest.mark.parametrize("take", [by_reader, by_leases, by_peek])
@pytest.mark.parametrize("kind", KINDS)
def test_each_item_arrives_as_it_was_put(svc, name, kind, take):
    for n, item in enumerate(take(filled(svc, name, KINDS[kind]))):
        assert_same(item, KINDS[kind](n))


def test_a_batch_is_stacked_from_runs(svc, name):
    batch = filled(svc, name, KINDS["floats"]).dequeue_batch(COUNT)
    assert_same(batch, np.arange(COUNT, dtype="f4").repeat(256).reshape(COUNT, 256))


def test_a_readers_array_is_writable_and_keeps_no_other_alive(svc, name):
    for item in by_reader(filled(svc, name, KINDS["floats"])):
        assert item.flags.writeable and item.flags.aligned
        assert item.base is None or len(item.base) == item.nbytes


def test_a_leased_array_cannot_be_made_writable(svc, name):
    for item in by_leases(filled(svc, name, KINDS["floats"])):
        with pytest.raises(ValueError, match="WRITEABLE"):
            item.flags.writeable = True


def test_leases_keep_their_ids(svc, name):
    q = svc.queue(name, capacity=100)
    with q.writer() as writer:
        for n in range(100):
            writer.put(np.full(4, n), id="late" if n == 70 else None)
    with q.lease_batch(100) as batch:
        assert [n for n, lease in enumerate(batch) if lease.id == "late"] == [70]


def test_the_rest_of_a_run_goes_back_in_order(svc, name):
    q = filled(svc, name, KINDS["floats"])
    with q.reader(prefetch=COUNT) as reader:
        assert [reader.get()[0] for _ in range(100)] == list(range(100))
    wait_for_stats(q, dequeued=100, leased=0)
    assert q.dequeue_batch(COUNT - 100)[:, 0].tolist() == list(range(100, COUNT))


def test_puts_of_two_writers_on_one_client_reach_their_own_queues(svc, name):
    queues = [svc.queue(f"{name}-{side}", capacity=COUNT) for side in "ab"]
    with queues[0].writer() as first, queues[1].writer() as second:
        for n in range(COUNT):
            (first if n % 30 < 20 else second).put(np.full(8, n))
    assert queues[0].dequeue_batch(400)[:, 0].tolist() == [n for n in range(COUNT) if n % 30 < 20]
    assert queues[1].dequeue_batch(200)[:, 0].tolist() == [n for n in range(COUNT) if n % 30 >= 20]


def test_a_busy_writer_hears_that_its_queue_has_closed(svc, name):
    q = svc.queue(name, capacity=10**6)
    item = np.zeros(4)
    with pytest.raises(execsvc.QueueClosedError) as caught, q.writer() as writer:
        for n in itertools.count():
            writer.put(item)
            if n == 2000:
                q.close()
    assert caught.value.enqueued == q.size() == 2001


@given(
    sizes=st.lists(st.integers(0, 3), min_size=1, max_size=120),
    readers=st.lists(
        st.tuples(st.integers(1, 40), st.sampled_from([5, 60, 10**6])), min_size=1, max_size=4
    ),
)
def test_many_items_are_dealt_as_they_would_be_one_by_one(sizes, readers):
    def dealt(step):
        core = QueueCore(QueueSettings("q", len(sizes)))
        hands = {Consumer(window_bytes=window): [] for _, window in readers}
        for consumer, (wanted, _) in zip(hands, readers, strict=True):
            core.request(consumer, wanted)
        items = [Payload(b"", bytes(size), None) for size in sizes]
        for start in range(0, len(items), step):
            for action in core.offer(Producer(), items[start : start + step]):
                if isinstance(action, Delivered):
                    hands[action.consumer] += [each.sequence for each in action.entries]
        return [
            (hand, each.leased_bytes, each.wanted) for each, hand in hands.items()
        ], core.stats()

    assert dealt(len(sizes)) == dealt(1)


@pytest.mark.slow
def test_a_dtype_that_this_client_lacks_fails_only_its_own_items(svc, target, name):
    q = svc.queue(name)
    q.enqueue_batch(np.arange(2))
    q.enqueue_batch(np.zeros((50, 4), ml_dtypes.float8_e4m3fn))
    program = """if True:
        import sys, execsvc, ml_dtypes, pytest
        del ml_dtypes.float8_e4m3fn  # As in an older release of it.
        q = execsvc.connect(sys.argv[1]).queue(sys.argv[2])
        with q.lease():
            with q.reader(prefetch=20) as reader:
                assert reader.get() == 1
                with pytest.raises(execsvc.InvalidArgumentError, match="float8_e4m3fn"):
                    reader.get()
            with q.lease_batch(50) as batch, pytest.raises(execsvc.InvalidArgumentError):
                batch[0].item
    """
    subprocess.run([sys.executable, "-c", program, target, name], check=True)
    wait_for_stats(q, dequeued=52, size=0)


@pytest.mark.slow
def test_a_default_window_waits_rather_than_overflow_a_small_daemon():
    with execsvc.connect("local", max_memory=28 * 2**20) as svc:
        q, count = svc.queue("q", capacity=1024), 0
        with q.writer() as writer:
            with pytest.raises(execsvc.DeadlineExceededError):
                while True:
                    writer.put(np.zeros(16_000, "u1"), timeout=0)
                    count += 1
            assert len(q.dequeue_batch(count, timeout=60)) == count
