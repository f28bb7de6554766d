"""Deadlocks and full limits, as `execsvc top` reports them."""

import contextlib
import json
import os

import pytest

import execsvc
from support.commands import EXECSVC, output_of
from support.processes import Child
from support.waiting import PATIENCE, blocked, eventually, wait_for_stats


def top(daemon, flag):
    return output_of(*EXECSVC, "top", "--target", daemon.unix, "--interval", "0.1", flag)


def findings_of(daemon):
    return {each["name"]: each for each in json.loads(top(daemon, "--json"))["findings"]}


def hold_and_enqueue(held, wanted):
    with held.lease(ttl=600):
        wanted.enqueue(0)


@pytest.mark.slow
def test_a_ring_of_holders_is_a_deadlock_and_what_waits_on_it_is_not(start_daemon):
    daemon = start_daemon("--grace=0")
    with contextlib.ExitStack() as stack:
        first, second, third = (stack.enter_context(execsvc.connect(daemon.unix)) for _ in range(3))
        leases = []
        for svc, name in ((first, "A"), (second, "B")):
            queue = svc.queue(name, capacity=1)
            queue.enqueue(0)
            leases.append(queue.lease(ttl=600))
            queue.enqueue(1, timeout=PATIENCE)
        for svc, name in ((first, "B"), (second, "A")):
            blocked(svc.queue(name), svc.queue(name).enqueue, 2)
        upstream = third.queue("upstream", capacity=1)
        upstream.enqueue(0)
        stack.enter_context(Child(hold_and_enqueue, upstream, first.queue("A")))
        wait_for_stats(upstream, leased=1)
        upstream.enqueue(1, timeout=PATIENCE)
        blocked(upstream, upstream.enqueue, 2)
        eventually(lambda: min(each["seconds"] for each in first.inspect()["waits"]) > 5)
        found = findings_of(daemon)
        assert [found[name]["level"] for name in "AB"] == ["deadlock"] * 2
        assert found["upstream"]["level"] == "blocked"
        assert found["A"]["holders"][0]["waits_for"] == "enqueue on queue 'B'"
        assert found["B"]["holders"][0]["waits_for"] == "enqueue on queue 'A'"
        assert "DEADLOCK queue A" in top(daemon, "--once")


def test_top_says_that_memory_is_full_and_who_holds_it(full_daemon):
    text = top(full_daemon, "--once")
    assert "REFUSING limit max_memory: it is full" in text and "has refused 1 call" in text
    assert f"(pid {os.getpid()}), which has gone, holds " in text


@pytest.mark.slow
def test_top_names_each_limit_of_a_client_that_refuses(start_daemon):
    limits = ("queues", "connections", "calls")
    daemon = start_daemon("--grace=0", *(f"--max-client-{each}=4" for each in limits))
    with contextlib.ExitStack() as stack:
        svc = stack.enter_context(execsvc.connect(daemon.unix))
        jobs, kept = svc.queue("jobs"), []

        def use_up(take):
            with pytest.raises(execsvc.ResourceExhaustedError):
                for number in range(9):
                    kept.append(take(number))

        use_up(lambda number: svc.queue(f"q{number}"))
        use_up(lambda number: (jobs.enqueue(number), jobs.lease(ttl=600).__enter__()))
        use_up(lambda _: stack.enter_context(execsvc.connect(daemon.unix)))
        found = findings_of(daemon)
        for limit in limits:
            assert f"(pid {os.getpid()}) holds 4" in found[f"max_client_{limit}"]["reason"]
