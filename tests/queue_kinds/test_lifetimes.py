"""Queues that end with their users: writers=N and exclusive."""

import os
import sys

import numpy as np
import pytest

import execsvc
from support.leases import counts, drain, still_waits
from support.processes import Child
from support.waiting import blocked, eventually, in_background


def assert_ends_aborted_after(q, items):
    assert [q.dequeue(timeout=10) for _ in items] == items
    with pytest.raises(execsvc.AbortedError, match="writer"):
        q.dequeue(timeout=10)
    assert q.is_closed() and q.stats()["error"]


@pytest.mark.slow
def test_loops_end_only_after_the_last_of_three_producers(new_queue):
    def produce(q, first):
        input()
        with q.writer() as writer:
            for number in range(first, first + 100):
                writer.put(number)

    def read_in_a_session():
        with q.reader() as reader:
            return list(reader)

    q = new_queue(writers=3, capacity=16)
    consumers = [in_background(list, q), in_background(read_in_a_session)]
    with Child(produce, q, 0) as a, Child(produce, q, 100) as b, Child(produce, q, 200) as c:
        for producer in (a, b, c):
            q.join(timeout=10)
            assert not q.is_closed() and not any(each.done() for each in consumers)
            producer.tell()
            producer.finish()
    assert sorted(consumers[0].result() + consumers[1].result()) == list(range(300))
    assert counts(q, "writers_finished", "error") == (3, None)


def test_plain_enqueues_and_a_repeated_close_are_not_counted(new_queue):
    q = new_queue("plain", writers=2)
    q.enqueue_batch(np.arange(1))
    with q.writer() as writer:
        writer.close()
    assert counts(q, "writers_finished", "closed") == (1, False)
    with q.writer():
        pass
    assert counts(q, "writers_finished", "closed") == (2, True)
    assert list(q) == ["plain", 0]


def test_one_session_too_many_is_refused_and_harms_nobody(new_queue):
    q = new_queue(writers=2)
    with q.writer() as first:
        first.put("a")
    with q.writer() as second:
        with pytest.raises(execsvc.FailedPreconditionError, match="writers"), q.writer() as third:
            third.put("extra")
        second.put("b")
    assert list(q) == ["a", "b"]


def test_exception_in_a_writer_aborts_after_its_waiting_puts(new_queue):
    q = new_queue(writers=2, capacity=1)
    with pytest.raises(KeyError), q.writer() as writer:
        for item in "abc":
            writer.put(item)
        raise KeyError
    assert_ends_aborted_after(q, list("abc"))


def test_writer_dropped_unclosed_aborts(new_queue):
    q = new_queue(writers=1)
    q.writer().put("a")
    assert_ends_aborted_after(q, ["a"])


def test_client_closed_over_an_open_writer_aborts(target, new_queue):
    q = new_queue(writers=1)
    with execsvc.connect(target) as client:
        writer = client.queue(q.name).writer()
        writer.put("a")
    assert_ends_aborted_after(q, ["a"])


def test_writer_whose_close_times_out_has_not_finished(new_queue):
    q = new_queue(writers=1, capacity=1)
    writer = q.writer()
    writer.put("a")
    writer.put("never fits")
    still_waits(writer.close)
    del writer
    with pytest.raises(execsvc.AbortedError):
        in_background(list, q).result()


def test_killed_writer_aborts_and_the_others_are_told(new_queue):
    def produce(q):
        writer = q.writer()
        writer.put("a")
        print("put")
        input()

    q = new_queue(writers=2)
    survivor = q.writer()
    with Child(produce, q) as victim:
        victim.expect("put")
        victim.kill()
    assert_ends_aborted_after(q, ["a"])
    with pytest.raises(execsvc.QueueClosedError, match="writer"), survivor:
        survivor.put("b")


@pytest.mark.slow
def test_forked_child_neither_finishes_nor_fails_its_parents_session(new_queue):
    def produce(q):
        with q.writer() as writer:
            if os.fork() == 0:
                return
            os.wait()
            print(q.is_closed())
            writer.put("a")

    q = new_queue(writers=1)
    with Child(produce, q) as producer:
        producer.expect("False")
        producer.finish()
    assert list(q) == ["a"]


def test_failed_writer_does_not_close_an_ordinary_queue(q):
    with pytest.raises(KeyError), q.writer() as writer:
        writer.put("a")
        raise KeyError
    assert q.dequeue(timeout=10) == "a" and not q.is_closed()


def test_exclusive_queue_goes_with_its_creator_and_not_with_a_visitor(svc, target, name):
    with execsvc.connect(target) as creator:
        creator.queue(name, exclusive=True).enqueue("a")
        clients = svc.stats()["clients"]
        with execsvc.connect(target) as visitor:
            assert visitor.queue(name, exclusive=True).exclusive
        eventually(lambda: svc.stats()["clients"] <= clients)
        q = svc.queue(name)
        lease, waiting = q.lease(), blocked(q, q.dequeue)
    assert type(waiting.exception()) is execsvc.NotFoundError
    assert name not in svc.queues() and lease.item == "a"


@pytest.mark.slow
def test_exclusive_queue_outlasts_a_fork_but_not_its_killed_creator(svc, target, name):
    def create(target, name):
        svc = execsvc.connect(target)
        q = svc.queue(name, exclusive=True)
        if os.fork() == 0:
            q.enqueue("from the child")
            svc.close()
            sys.exit()
        os.wait()
        if os.fork() == 0:
            print(q.dequeue())
        input()

    with Child(create, target, name) as creator:
        creator.expect("from the child")
        creator.kill()
        eventually(lambda: name not in svc.queues())


def test_creator_of_a_deleted_exclusive_queue_spares_its_namesake(svc, target, name):
    with execsvc.connect(target) as creator:
        creator.queue(name, exclusive=True).delete()
        creator.queue(f"{name}-witness", exclusive=True)
        namesake = svc.queue(name)
        namesake.enqueue("a")
    eventually(lambda: f"{name}-witness" not in svc.queues())
    assert drain(namesake) == ["a"]
