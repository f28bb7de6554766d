"""Holders that are killed, frozen, forked, interrupted or cancelled."""

import contextlib
import os
import signal
import sys
import time

import numpy as np
import pytest

import execsvc
from support.leases import BRIEF, counts, dead_letters_of, drain, filled
from support.processes import Child
from support.waiting import blocked, in_background, wait_for_stats


def test_killed_holders_item_goes_promptly_to_the_next_as_a_repeat(new_queue):
    def hold(q):
        with q.lease(ttl=60) as lease:
            print(lease.attempt)
            input()

    q = new_queue(filled(7))
    with Child(hold, q) as holder:
        holder.expect("1")
        waiting = blocked(q, q.lease)
        killed = time.monotonic()
        holder.kill()
        with waiting.result() as lease:
            assert time.monotonic() - killed < 1
            assert lease.attempt == 2 and lease.error
            assert np.array_equal(lease.item, filled(7))


@pytest.mark.slow
def test_item_that_kills_its_holders_becomes_a_dead_letter(svc, new_queue):
    def crash_twice(q):
        for _ in range(2):
            if os.fork() == 0:
                with q.lease():
                    os.kill(os.getpid(), signal.SIGKILL)
            os.wait()

    q = new_queue("poison", max_attempts=2)
    with Child(crash_twice, q) as holders:
        holders.finish()
    q.join(timeout=10)
    assert [(each.item, each.attempts) for each in dead_letters_of(svc, q).peek()] == [
        ("poison", 2)
    ]


@pytest.mark.slow
def test_killed_holder_of_a_batch_returns_what_it_had_not_acked(new_queue):
    def hold(q):
        leases = q.lease_batch(4, ttl=None)
        leases[1].ack()
        os.kill(os.getpid(), signal.SIGKILL)

    q = new_queue(*"abcde")
    with Child(hold, q) as holder:
        assert holder.remaining_lines() == []
    wait_for_stats(q, leased=0)
    assert drain(q) == list("acde")


def test_frozen_holder_loses_its_lease_and_wakes_to_the_same_values(new_queue):
    def hold(q):
        lease = q.lease(ttl=0.1)
        print("held")
        input()
        try:
            lease.ack()
        except execsvc.FailedPreconditionError:
            print("stale", lease.item.min(), lease.item.max())

    q = new_queue(filled(7))
    with Child(hold, q) as holder:
        holder.expect("held")
        holder.freeze()
        q.dequeue(timeout=10)[:] = 0
        for _ in range(5):
            q.enqueue(filled(0))
        holder.thaw()
        holder.tell()
        holder.expect("stale 7 7")
    assert q.size() == 5


@pytest.mark.slow
def test_frozen_holder_keeps_its_lease_until_the_ttl(new_queue):
    def hold(q):
        with q.lease(ttl=60):
            print("held")
            input()

    q = new_queue("a")
    with Child(hold, q) as holder:
        holder.expect("held")
        holder.freeze()
        with pytest.raises(execsvc.DeadlineExceededError):
            q.dequeue(timeout=1.5)
        holder.thaw()
        holder.tell()
        holder.finish()
    q.join(timeout=0)


@pytest.mark.sampled
def test_forked_children_leave_their_parents_lease_alone(new_queue):
    def fork_in_the_block(q):
        with q.lease(ttl=None) as lease:
            for ending in ("leaves the block", "raises", "acks"):
                if os.fork() == 0:
                    if ending == "leaves the block":
                        return
                    if ending == "raises":
                        sys.exit()
                    try:
                        lease.ack()
                    except execsvc.FailedPreconditionError:
                        print("refused", lease.item)
                    os._exit(0)
                print(os.wait()[1])
            input()

    q = new_queue("a")
    with Child(fork_in_the_block, q) as parent:
        assert [parent.line() for _ in range(4)] == ["0", "0", "refused a", "0"], parent.stderr
        assert counts(q, "size", "leased", "dequeued") == (0, 1, 0)
        parent.tell()
        parent.finish()
    assert counts(q, "size", "leased", "dequeued") == (0, 0, 1)


@pytest.mark.slow
def test_killed_holders_lease_returns_though_its_fork_lives_and_keeps_the_values(new_queue):
    def hold_and_fork(q):
        lease = q.lease(ttl=None)
        if os.fork() == 0:
            print("forked")
            input()
            print(lease.item.min(), lease.item.max())
        signal.pause()

    q = new_queue(filled(7))
    with Child(hold_and_fork, q) as holder:
        holder.expect("forked")
        holder.kill()
        q.dequeue(timeout=10)[:] = 0
        for _ in range(5):
            q.enqueue(filled(0))
        holder.tell()
        holder.expect("7 7")


@pytest.mark.slow
def test_lease_of_a_lost_daemon_cannot_settle_an_item_of_the_next(start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc:
        q = svc.queue("q", durable=True)
        q.enqueue(filled(7))
        old = q.lease(ttl=None)
        daemon.restart()
        with pytest.raises((execsvc.UnavailableError, execsvc.FailedPreconditionError)):
            old.extend(60)
        with q.lease(timeout=10) as new:
            with pytest.raises((execsvc.UnavailableError, execsvc.FailedPreconditionError)):
                old.ack()
            assert new.attempt == 2 and counts(q, "leased") == (1,)
        assert np.array_equal(old.item, filled(7))


@pytest.mark.sampled
def test_ctrl_c_in_a_wait_a_block_and_a_forward_loses_nothing(new_queue):
    def be_interrupted(q, out):
        def in_the_block():
            with q.lease():
                print("held")
                time.sleep(60)

        def in_a_forward():
            with q.lease() as lease:
                lease.ack(forward=(out, "new"))

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for step in (q.lease, in_the_block, in_a_forward):
            try:
                step()
            except KeyboardInterrupt:
                print("interrupted")
        input()

    def interrupt():
        os.kill(child.pid, signal.SIGINT)
        child.expect("interrupted")

    q, out = new_queue(), new_queue("old", capacity=1)
    with Child(be_interrupted, q, out) as child:
        wait_for_stats(q, waiting_dequeues=1)
        interrupt()
        q.enqueue("a")
        child.expect("held")
        interrupt()
        wait_for_stats(out, waiting_enqueues=1)
        interrupt()
        assert q.dequeue(timeout=10) == "a"
        assert drain(out) == ["old"]


def forward_under_fire(q, out):
    """Move every item to `out` while a timer raises KeyboardInterrupt. Prints the strikes."""
    import random

    own_frame, strikes, in_step = sys._getframe(), 0, False

    def strike(_number, frame):
        if in_step and frame is not own_frame:
            raise KeyboardInterrupt

    def step():
        with q.lease(ttl=None, timeout=5) as lease:
            lease.ack(forward=(out, lease.item))

    signal.signal(signal.SIGALRM, strike)
    while True:
        try:
            signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-5.5, -1.5))
            try:
                in_step = True
                step()
            finally:
                in_step = False
                signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            strikes += 1
        except execsvc.QueueClosedError:
            return print(strikes)


@pytest.mark.sampled
def test_ctrl_c_at_random_moments_forwards_each_item_once(new_queue):
    q, out = new_queue(), new_queue()
    q.enqueue_batch(np.arange(100))
    q.close()
    with Child(forward_under_fire, q, out) as child:
        assert int(child.line()) >= 5
    assert sorted(out.dequeue_batch(1000, within=0).tolist()) == list(range(100))


def test_waits_end_by_timeout_or_token_and_take_nothing_later(svc, q):
    for take in (q.lease, lambda **limits: q.lease_batch(2, **limits)):
        for timeout in (0, BRIEF):
            with pytest.raises(execsvc.DeadlineExceededError):
                take(timeout=timeout)
        token = svc.cancel_token()
        waiting = blocked(q, take, cancel=token)
        token.cancel()
        assert type(waiting.exception()) is execsvc.CancelledError
    q.enqueue("a")
    for call in (q.lease, q.join):
        with pytest.raises(execsvc.CancelledError):
            call(cancel=token)
    with q.lease(timeout=0) as lease:
        assert lease.attempt == 1


def test_token_that_ends_after_the_lease_was_taken_does_not_end_it(svc, new_queue):
    q, token = new_queue("a"), svc.cancel_token()
    with q.lease(cancel=token):
        token.cancel()
        assert counts(q, "leased") == (1,)
    assert counts(q, "dequeued") == (1,)


def test_lease_that_times_out_in_a_race_spends_no_attempt(new_queue):
    q = new_queue(max_attempts=1)
    feeding = in_background(lambda: [q.enqueue(number) for number in range(40)])
    taken = []
    while len(taken) < 40:
        with contextlib.suppress(execsvc.DeadlineExceededError), q.lease(timeout=0.0002) as lease:
            taken.append(lease.item)
        assert counts(q, "dead_lettered") == (0,)
    feeding.result()
    assert taken == list(range(40))
