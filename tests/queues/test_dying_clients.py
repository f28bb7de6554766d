"""Clients that exit, are killed or are interrupted lose and duplicate nothing."""

import itertools
import os
import signal

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import blocked, eventually, wait_for_stats

MB = 1_000_000


@pytest.mark.sampled
def test_items_outlive_a_producer_that_exits_before_any_consumer_comes(q):
    def produce(q):
        writer = q.writer()
        for number in range(10):
            (q.enqueue if number < 5 else writer.put)(np.full(1_000_000, number, np.uint8))

    with Child(produce, q) as producer:
        producer.finish()
        assert producer.stderr == ""
    for number in range(10):
        assert np.array_equal(q.dequeue(timeout=10), np.full(MB, number))


@pytest.mark.sampled
@pytest.mark.parametrize("length", [1, 100_000])
def test_puts_that_returned_survive_the_writer_being_killed_at_once(svc, name, length):
    def produce(q, length):
        writer = q.writer(window=32)
        for number in range(30):
            writer.put(np.full(length, number))
        os.kill(os.getpid(), signal.SIGKILL)

    q = svc.queue(name, capacity=4)
    with Child(produce, q, length) as producer:
        assert producer.remaining_lines() == []
    batch = q.dequeue_batch(30, timeout=10)
    assert (batch == np.arange(30)[:, None]).all()


def test_writer_killed_at_full_speed_leaves_a_prefix_with_every_put_that_returned(svc, name):
    def produce(q):
        writer = q.writer()
        for number in itertools.count():
            writer.put(np.full(20_000 if number % 7 == 0 else 2, number))
            print(number)

    q = svc.queue(name, capacity=64)
    with Child(produce, q) as producer, q.reader() as reader:
        received = [reader.get(timeout=20) for _ in range(500)]
        producer.kill()
        returned = len(producer.remaining_lines())
        received += [reader.get(timeout=10) for _ in range(returned - 500)]
        q.close()
        received += reader
    assert all((item == number).all() for number, item in enumerate(received))
    assert len(received) <= returned + 1


@pytest.mark.slow
def test_producer_killed_midway_through_an_item_leaves_nothing(start_daemon, address_of):
    def produce(q):
        import mmap
        import resource
        import tempfile

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Reading the half that is cut off ends this process, or fails its send, in mid-copy.
        with tempfile.TemporaryFile() as file:
            file.truncate(64_000_000)
            array = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)
            file.truncate(32_000_000)
            q.enqueue("before")
            try:
                q.enqueue(array)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)

    with execsvc.connect(address_of(start_daemon())) as svc:
        q = svc.queue("q")
        with q.writer() as survivor, Child(produce, q) as victim:
            assert q.dequeue(timeout=20) == "before"
            assert victim.remaining_lines() == []
            wait_for_stats(svc, clients=1)
            survivor.put("after")
        assert (q.dequeue(), q.size()) == ("after", 0)
        eventually(lambda: svc.stats()["memory"]["used"] == 0, describe=svc.stats)
        eventually(lambda: svc.stats()["shared_memory"]["used"] == 0, describe=svc.stats)


def test_producer_killed_inside_reserve_leaves_nothing(q):
    def produce(q):
        with q.writer() as writer, writer.reserve(execsvc.Spec("uint8", (1_000_000,))) as array:
            array[:500_000] = 1
            print("half")
            input()

    with Child(produce, q) as producer:
        producer.expect("half")
        producer.kill()
    with pytest.raises(execsvc.DeadlineExceededError):
        q.dequeue(timeout=0.05)


def test_large_enqueue_that_is_cut_short_is_in_exactly_when_it_returns(svc, q):
    array = np.ones(64 * MB, np.uint8)
    outcomes = []
    for seconds in (0.001, 0.01, 60):
        try:
            q.enqueue(array, cancel=svc.cancel_token(timeout=seconds))
            outcomes.append("in")
        except (execsvc.CancelledError, execsvc.DeadlineExceededError):
            outcomes.append("out")
        q.enqueue("next")
        if outcomes[-1] == "in":
            assert np.array_equal(q.dequeue(), array)
        assert (q.dequeue(), q.size()) == ("next", 0)
    assert outcomes[-1] == "in"


@pytest.mark.sampled
def test_killed_reader_gives_back_exactly_what_it_had_not_handed_over(q):
    def consume(q):
        reader = q.reader(prefetch=16)
        print([int(reader.get()) for _ in range(5)])
        os.kill(os.getpid(), signal.SIGKILL)

    q.enqueue_batch(np.arange(40))
    with Child(consume, q) as consumer:
        assert consumer.remaining_lines() == ["[0, 1, 2, 3, 4]"]
    wait_for_stats(q, leased=0)
    q.close()
    assert list(q) == list(range(5, 40))


@pytest.mark.sampled
@pytest.mark.parametrize("session", [False, True], ids=["dequeue", "reader"])
def test_reader_killed_at_full_speed_loses_at_most_one_item_and_duplicates_none(svc, name, session):
    def consume(q, session):
        for item in q.reader() if session else q:
            print(item)

    q = svc.queue(name, capacity=20_000)
    q.enqueue_batch(np.arange(20_000))
    with Child(consume, q, session) as consumer:
        seen = [consumer.line() for _ in range(300)]
        consumer.kill()
        seen += consumer.remaining_lines()
    q.enqueue(np.int64(20_000))
    wait_for_stats(q, leased=0, waiting_dequeues=0)
    rest = q.dequeue_batch(20_001, within=0).tolist()
    assert seen[:-1] == list(map(str, range(len(seen) - 1)))  # The last line may be cut short.
    assert rest in [list(range(len(seen) + lost, 20_001)) for lost in (0, 1)]


def test_item_sent_to_a_frozen_reader_goes_to_the_next_when_it_is_killed(q):
    def consume(q):
        q.dequeue()

    with Child(consume, q) as consumer:
        wait_for_stats(q, waiting_dequeues=1)
        consumer.freeze()
        q.enqueue(np.arange(MB))
        wait_for_stats(q, leased=1, size=0)
        q.close()
        waiting = blocked(q, q.dequeue)
        consumer.kill()
        assert np.array_equal(waiting.result(), np.arange(MB))


@pytest.mark.sampled
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["killed", "ctrl-c"])
def test_half_gathered_batch_goes_back_in_order(q, ending):
    def consume(q):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            q.dequeue_batch(10)
        except KeyboardInterrupt:
            input()

    q.enqueue_batch(np.arange(4))
    with Child(consume, q) as consumer:
        wait_for_stats(q, waiting_dequeues=1, size=0)
        os.kill(consumer.pid, ending)
        wait_for_stats(q, waiting_dequeues=0, size=4)
    assert q.dequeue_batch(4).tolist() == [0, 1, 2, 3]


def test_killed_readers_items_return_though_a_process_that_it_forked_lives_on(q):
    def consume(q):
        reader = q.reader(prefetch=8)
        reader.get()
        if os.fork() == 0:
            print("forked")
        input()

    q.enqueue_batch(np.arange(5))
    with Child(consume, q) as consumer:
        consumer.expect("forked")
        wait_for_stats(q, leased=4)
        consumer.kill()
        assert q.dequeue_batch(4, timeout=10).tolist() == [1, 2, 3, 4]
