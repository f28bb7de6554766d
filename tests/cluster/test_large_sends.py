"""Large tensors between daemons, which overlap on the link and land in shared memory."""

import numpy as np
import pytest

import execsvc
from support.waiting import eventually

COUNT = 2**19


@pytest.fixture
def pair(cluster, face):
    """A program beside each of two workers. An array has passed, so the next lands in a slot."""
    sender, receiver = (face.connect(cluster[name].unix) for name in ("worker-1", "worker-2"))
    sender.stream().send(np.zeros(COUNT), "first", to="worker-2").result()
    receiver.stream().recv("first", source="worker-1").result()
    return sender, receiver


def send(sender, name, *values):
    with sender.stream() as s:
        for value in values:
            s.send(np.full(COUNT, value), name, to="worker-2")


def test_a_fetched_array_is_the_programs_own_while_others_arrive(pair, name):
    s, got = pair[1].stream(), []
    for number in range(6):
        send(pair[0], name, number)
        got.append(s.recv(name, source="worker-1").result())
        got[-1] += 10
    assert [np.unique(array).tolist() for array in got] == [[10 + n] for n in range(6)]


def test_writing_to_a_fetched_array_leaves_its_handle_as_it_was(pair, name):
    send(pair[0], name, 1)
    handle = pair[1].stream().recv(name, source="worker-1")
    first = handle.result()
    first[:] = 2
    assert (handle.result() == 1).all()
    assert (first == 2).all()


@pytest.mark.parametrize("keeper", ["view", "rendezvous", "waiting node"])
def test_writing_to_the_last_fetch_spares_what_the_daemon_made_of_it(cluster, pair, name, keeper):
    send(pair[0], name, 1)
    with execsvc.connect(cluster["worker-2"].unix) as svc:
        s, other = svc.stream(), svc.stream()
        handles = [s.recv(name, source="worker-1")]
        if keeper == "view":
            kept = s.run("reshape", handles[0], (2, -1))
        elif keeper == "rendezvous":
            s.send(handles[0], name)
        else:
            other.recv(name)
            kept = other.run("positive", handles[0])
        s.sync()
        handles.pop().result()[:] = 2
        if keeper == "rendezvous":
            kept = s.recv(name)
        elif keeper == "waiting node":
            s.send(None, name)
        assert (kept.result() == 1).all()


def test_the_last_fetch_of_an_array_takes_no_more_memory(start_cluster):
    cluster = start_cluster(2)
    sender = cluster.connect()
    with execsvc.connect(cluster["worker-1"].unix) as svc, svc.stream() as s:
        for _ in range(2):
            sender.stream().send(np.ones(COUNT), "x", to="worker-1").result()
        s.recv("x", source="worker-0").shape  # noqa: B018  # The first lands on the heap.
        before = svc.stats()["shared_memory"]["resident"]
        got = s.recv("x", source="worker-0").result()  # Inside `assert`, pytest keeps the handle.
        assert got.sum() == COUNT
        assert svc.stats()["shared_memory"]["resident"] <= before


def test_without_room_in_shared_memory_the_heap_serves(start_cluster):
    cluster = start_cluster(2, "--max-shared-memory", "8MiB")
    with cluster.connect().stream() as out:
        for number in range(5):
            out.send(np.full(COUNT, number), "x", to="worker-1")
    with execsvc.connect(cluster["worker-1"].unix) as svc, svc.stream() as s:
        got = [s.recv("x", source="worker-0").result() for _ in range(5)]
    assert [np.unique(array).tolist() for array in got] == [[n] for n in range(5)]


def test_sends_behind_one_that_is_refused_never_arrive(start_cluster):
    cluster = start_cluster(2)
    sender, receiver = cluster.connect(), cluster.connect("worker-1")
    sender.abort_step(1)
    s = sender.stream()
    tensor = s.tensor(np.ones(COUNT))
    s.recv("go")  # So that all are lined up before the first starts.
    for step in (0, 1, 2, 3):
        s.send(tensor, "x", to="worker-1", step=step)
    sender.stream().send(None, "go")
    with pytest.raises(execsvc.AbortedError, match="step 1 was aborted"):
        s.sync()

    assert receiver.stream().recv("x", source="worker-0", step=0).result().sum() == COUNT
    s.send("later", "x", to="worker-1", step=2)
    assert receiver.stream().recv("x", source="worker-0", step=2).result() == "later"
    assert receiver.stats()["cluster"]["rendezvous"]["unclaimed"] == 0
    eventually(lambda: receiver.stats()["shared_memory"]["used"] == 0)
