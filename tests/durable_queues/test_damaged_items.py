"""A damaged payload costs that item alone. In each queue here, item 1 of 0 to 3 is damaged."""

import itertools

import pytest

import execsvc
from support.daemons import DaemonProcess
from support.durable import body, drain, number_of, put_all
from support.stored_rows import spoil
from support.waiting import wait_for_stats

SIZES = {"in-database": 1000, "in-file": 100_000}
QUEUES_OF_EACH_SIZE = 7


@pytest.fixture(scope="module")
def damaged_queues(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged") / "data"
    with DaemonProcess("--data-dir", folder) as daemon, execsvc.connect(daemon.unix) as svc:
        queues = {place: [] for place in SIZES}
        for (place, nbytes), index in itertools.product(SIZES.items(), range(QUEUES_OF_EACH_SIZE)):
            q = svc.queue(f"{place}-{index}", durable=True)
            put_all(q, range(4), nbytes)
            queues[place].append(q)
        daemon.stop()
        for path in (folder / "queues.db", *folder.glob("payloads/*")):
            spoil(path, body(1, 16))
        daemon.restart()
        yield svc, queues


@pytest.fixture(params=SIZES)
def q(request, damaged_queues):
    return damaged_queues[1][request.param].pop()


def outcomes(take, count):
    """Call `take` until it has given `count` numbers and errors."""
    seen = []
    while len(seen) < count:
        try:
            seen += take()
        except execsvc.DataLossError as error:
            assert "checksum" in str(error)
            seen.append("lost")
    return seen


def test_a_dequeue_fails_once(q):
    assert outcomes(lambda: [number_of(q.dequeue(timeout=0))], 4) == [0, "lost", 2, 3]
    wait_for_stats(q, size=0, leased=0, damaged=1)


def test_a_reader_goes_on_after_the_error(q):
    with q.reader() as reader:
        assert outcomes(lambda: [number_of(reader.get(timeout=20))], 4) == [0, "lost", 2, 3]


def test_a_batch_loses_none_of_its_other_items(q):
    q.close()
    seen = outcomes(lambda: q.dequeue_batch(4, timeout=20)["number"].tolist(), 4)
    seen.remove("lost")
    assert seen == [0, 2, 3]


def test_a_lease_fails_once_and_join_does_not_wait_for_the_item(q):
    def take():
        with q.lease(timeout=0) as lease:
            return [number_of(lease.item)]

    assert outcomes(take, 4) == [0, "lost", 2, 3]
    q.join(timeout=20)


def test_a_batch_of_leases_costs_its_other_items_no_attempt(q):
    def take():
        with q.lease_batch(4, within=0, timeout=20) as leases:
            return [(number_of(lease.item), lease.attempt) for lease in leases]

    seen = outcomes(take, 4)
    seen.remove("lost")
    assert seen == [(0, 1), (2, 1), (3, 1)]


def test_a_peek_shows_the_damage_and_drops_nothing(q):
    first, damaged, *rest = q.peek(4)
    with pytest.raises(execsvc.DataLossError):
        number_of(damaged.item)
    assert [number_of(each.item) for each in (first, *rest)] == [0, 2, 3]
    assert q.size() == 4


def test_a_stream_node_fails_once(q, damaged_queues):
    svc = damaged_queues[0]
    assert number_of(q.dequeue()) == 0
    with pytest.raises(execsvc.DataLossError), svc.stream() as stream:
        stream.dequeue(q)
    assert drain(q) == [2, 3]
