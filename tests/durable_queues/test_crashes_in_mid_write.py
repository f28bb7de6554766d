"""The daemon dies while it is busy."""

import itertools
import os

import pytest

import execsvc
from support.durable import ROOMY, drain, item, number_of, put_all
from support.waiting import eventually, in_background


@pytest.mark.slow
def test_unacked_items_return_in_order_despite_a_torn_last_record(start_daemon, folder):
    daemon = start_daemon("--data-dir", folder)
    with execsvc.connect(daemon.unix) as svc:
        q, busy = svc.queue("jobs", durable=True), svc.queue("busy", **ROOMY)
        put_all(q, range(100))
        for _ in range(40):
            q.lease().ack()

        def write_for_ever():
            with busy.writer() as writer:
                for number in itertools.count():
                    writer.put(item(number, 50_000 if number % 3 else 500))

        writing = in_background(write_for_ever)
        eventually(lambda: busy.size() > 200)
        seen = busy.size()
        daemon.kill()
        error = writing.exception()
        assert isinstance(error, execsvc.UnavailableError)
        for path in (folder / "queues.db-wal", max(folder.glob("payloads/*"))):
            with path.open("ab") as file:
                file.write(os.urandom(20_000))
        daemon.restart()

        assert drain(q) == [*range(40, 100)]
        kept = drain(busy)
        assert kept == [*range(len(kept))]
        assert len(kept) >= max(seen, error.enqueued)


@pytest.mark.slow
def test_a_forward_leaves_each_item_in_exactly_one_queue(start_daemon, folder):
    daemon = start_daemon("--data-dir", folder)
    with execsvc.connect(daemon.unix) as svc:
        left, right = svc.queue("left", durable=True), svc.queue("right", durable=True)
        put_all(left, range(10), 40_000)
        put_all(right, range(10, 20))

        def forward_for_ever(source, target):
            while True:
                lease = source.lease()
                lease.ack(forward=(target, lease.item))

        for _ in range(2):
            pairs = [(left, right), (right, left)] * 3
            workers = [in_background(forward_for_ever, *pair) for pair in pairs]
            eventually(lambda: right.stats()["enqueued"] > 50)
            daemon.kill()
            for worker in workers:
                assert isinstance(worker.exception(), execsvc.UnavailableError)
            daemon.restart()
            found = [number_of(each.item) for each in left.peek(99) + right.peek(99)]
            assert sorted(found) == [*range(20)]


def test_a_reader_that_left_cleanly_took_just_what_it_got(start_daemon, folder):
    daemon = start_daemon("--data-dir", folder)
    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue("jobs", durable=True)
        put_all(q, range(30))
        with q.reader(prefetch=20) as reader:
            assert [number_of(reader.get()) for _ in range(10)] == [*range(10)]
        daemon.restart()
        assert drain(q) == [*range(10, 30)]
