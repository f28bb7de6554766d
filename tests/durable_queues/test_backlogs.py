"""Backlogs of several times the daemon's memory, which is 8 MiB of each kind."""

import random

import pytest

import execsvc
from support.durable import MIB, ROOMY, drain, item, number_of, put_all, sizes
from support.stored_rows import disk_use
from support.waiting import eventually, wait_for_stats

BACKLOG_BYTES = 32 * MIB
EMPTY_FOLDER_BYTES = 8 * MIB


def wait_until_small(folder):
    eventually(lambda: disk_use(folder) < EMPTY_FOLDER_BYTES, describe=lambda: disk_use(folder))


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("svc", "nbytes"),
    [
        ("unix", 16_000),
        ("unix", 600_000),
        pytest.param("tcp", 16_000, marks=pytest.mark.slow),
        pytest.param("tcp", 600_000, marks=pytest.mark.slow),
    ],
    indirect=["svc"],
)
def test_a_backlog_comes_back_in_order_and_frees_its_space(svc, name, shared_folder, nbytes):
    q = svc.queue(name, **ROOMY)
    numbers = [*range(BACKLOG_BYTES // nbytes)]
    put_all(q, numbers, nbytes)
    assert disk_use(shared_folder) > BACKLOG_BYTES
    in_memory = svc.queue(name + ".memory")
    in_memory.enqueue(item(0, MIB), timeout=20)
    assert number_of(q.dequeue(timeout=0)) == 0
    assert drain(q) == numbers[1:]
    wait_until_small(shared_folder)


@pytest.mark.slow
@pytest.mark.parametrize("svc", ["unix"], indirect=True)
@pytest.mark.parametrize("nbytes", [16_000, 600_000], ids=["small", "large"])
def test_urgent_items_overtake_a_backlog(svc, name, nbytes):
    q = svc.queue(name, order="priority", **ROOMY)
    priorities = random.Random(0).choices(range(5), k=BACKLOG_BYTES // nbytes)
    with q.writer() as writer:
        for number, priority in enumerate(priorities):
            writer.put(item(number, nbytes), priority=priority)
    expected = sorted(range(len(priorities)), key=priorities.__getitem__)
    assert number_of(q.dequeue(timeout=0)) == expected[0]
    q.enqueue(item(10**6, nbytes), priority=-1)
    assert drain(q) == [10**6, *expected[1:]]


@pytest.mark.slow
@pytest.mark.parametrize("svc", ["unix"], indirect=True)
@sizes
def test_many_backlogs_share_the_memory_and_go_with_their_queues(svc, shared_folder, nbytes):
    queues = [svc.queue(f"queue-{number}", **ROOMY) for number in range(16)]
    for q in queues:
        put_all(q, range(MIB // nbytes), nbytes)
    for number in range(3):
        assert [number_of(q.dequeue(timeout=0)) for q in queues] == [number] * len(queues)
    for q in queues:
        q.delete()
    wait_until_small(shared_folder)


@pytest.mark.slow
@pytest.mark.parametrize("svc", ["unix"], indirect=True)
def test_dead_letters_may_outgrow_memory_too(svc, name):
    q = svc.queue(name, max_attempts=1, **ROOMY)
    numbers = [*range(BACKLOG_BYTES // 200_000)]
    put_all(q, numbers, 200_000)
    for _ in numbers:
        q.lease(timeout=20).nack()
    dead = svc.queue(name + ".dead")
    eventually(lambda: dead.size() == len(numbers))
    assert dead.redrive() == len(numbers)
    assert drain(q) == numbers


@pytest.mark.slow
def test_more_dead_letters_than_fit_in_memory_are_moved_after_a_crash(start_daemon, folder):
    roomy = start_daemon("--data-dir", folder)
    with execsvc.connect(roomy.unix) as svc:
        q = svc.queue("jobs", max_attempts=1, **ROOMY)
        put_all(q, range(120), 200_000)
        leases = q.lease_batch(120)
        roomy.kill()
    small = start_daemon("--data-dir", folder, "--max-memory", "8MiB", "--max-shared-memory", "0")
    with execsvc.connect(small.unix) as svc:
        dead = svc.queue("jobs.dead")
        wait_for_stats(dead, size=len(leases))
        assert drain(dead) == [*range(120)]
