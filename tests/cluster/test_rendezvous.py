"""Send and receive: what matches, what is aborted, and what is bounded."""

import numpy as np
import pytest

import execsvc
from support.clusters import receiving, waiters, waiting
from support.waiting import eventually

ROUTES = pytest.mark.parametrize(
    ("a", "b"), [(1, 1), (0, 1), (1, 2)], ids=["one daemon", "from the leader", "two workers"]
)


@pytest.fixture
def step(three):
    """A step that is new on every worker before the test, and again after it."""
    three[0].reset_rendezvous(77)
    yield 77
    three[0].reset_rendezvous(77)


def held(svc):
    return svc.stats()["cluster"]["rendezvous"]


def memory_of(svc):
    stats = svc.stats()
    return stats["memory"]["used"] + stats["shared_memory"]["used"]


@ROUTES
@pytest.mark.parametrize("first", ["send", "recv"])
def test_either_may_come_first(three, name, a, b, first):
    sender, receiver = three[a], three[b]
    for size in (0, 8, 300_000):
        item = {"x": np.arange(2 * size, dtype=np.float32)[::2], "size": size}
        if first == "send":
            sender.stream().send(item, name, to=receiver.name).result()
            got = receiver.stream().recv(name, source=sender.name).result()
        else:
            receive = receiving(receiver, name, source=sender.name)
            sender.stream().send(item, name, to=receiver.name).result()
            got = receive.result()
        assert got["size"] == size
        np.testing.assert_array_equal(got["x"], item["x"], strict=True)


def test_sender_receiver_key_and_step_must_all_match(three, name):
    routes = [
        (a, b, key, step)
        for a in (0, 1)
        for b in (1, 2)
        for key in (name, name + "/")
        for step in (None, 0, 1)
    ]
    streams = [svc.stream() for svc in three]
    for number, (a, b, key, step) in enumerate(routes):
        streams[a].send(number, key, to=f"worker-{b}", step=step).result()
    for number, (a, b, key, step) in reversed(list(enumerate(routes))):
        assert streams[b].recv(key, source=f"worker-{a}", step=step).result() == number


@ROUTES
@pytest.mark.parametrize("size", [256, 2**18])
def test_sends_of_one_key_keep_their_order_and_the_values_they_had(three, name, a, b, size):
    out, back, buffer = three[a].stream(), three[b].stream(), np.empty(size, np.int32)
    for number in range(8):
        buffer[:] = number
        out.send(buffer, name, to=three[b].name)
    for number in range(8):
        assert set(back.recv(name, source=three[a].name).result()) == {number}


def test_a_computed_tensor_outlives_its_sender_and_feeds_an_op(cluster, name):
    with execsvc.connect(cluster["worker-1"].unix) as sender, sender.stream() as s:
        for to in ("worker-1", "worker-2"):
            s.send(s.tensor(np.arange(50_000)) * 2, name, to=to)
    for at in ("worker-1", "worker-2"):
        with execsvc.connect(cluster[at].unix) as receiver, receiver.stream() as s:
            got = (s.recv(name, source="worker-1") + 1).result()
            np.testing.assert_array_equal(got, np.arange(50_000) * 2 + 1)


def test_the_global_step_cannot_be_passed_or_aborted(three, name):
    svc, s = three[1], three[1].stream()
    for call in (
        lambda step: s.send(1, name, step=step),
        lambda step: s.recv(name, step=step),
        svc.abort_step,
        svc.reset_rendezvous,
    ):
        with pytest.raises(execsvc.InvalidArgumentError, match="leave it out for the global"):
            call(-1)
        for bad in (-2, 1.0, True, "1", 2**63):
            with pytest.raises(execsvc.InvalidArgumentError, match="a step must"):
                call(bad)
    with pytest.raises(execsvc.InvalidArgumentError, match="reset_rendezvous"):
        svc.abort_step(None)


def test_resetting_the_global_rendezvous_spares_the_steps(three, name, step):
    sender, receiver = three[1].stream(), three[2]
    sender.send("old", name, to="worker-2")
    sender.send("stepped", name, to="worker-2", step=step).result()
    receive = receiving(receiver, "never", source="worker-1")
    three[0].reset_rendezvous()
    with pytest.raises(execsvc.AbortedError, match="the global rendezvous was reset"):
        receive.result()
    sender.send("new", name, to="worker-2")
    assert receiver.stream().recv(name, source="worker-1").result() == "new"
    assert receiver.stream().recv(name, source="worker-1", step=step).result() == "stepped"


def test_aborting_a_step_fails_its_receives_and_frees_its_tensors(three, name, step):
    sender, receiver = three[1], three[2]
    before, memory = held(receiver), memory_of(receiver)
    sender.stream().send(np.zeros(2**20), name, to="worker-2", step=step).result()
    assert held(receiver)["bytes"] > before["bytes"] + 8 * 2**20
    assert memory_of(receiver) > memory + 7 * 2**20
    sender.stream().send("spared", name, to="worker-2", step=step + 1).result()
    receives = [receiving(svc, "never", step=step) for svc in three]

    sender.abort_step(step, "loss is NaN")
    for ended in (
        *receives,
        sender.stream().send(1, name, to="worker-2", step=step),
        receiver.stream().recv(name, source="worker-1", step=step),
    ):
        with pytest.raises(execsvc.AbortedError, match="step 77 was aborted: loss is NaN"):
            ended.result()
    assert receiver.stream().recv(name, source="worker-1", step=step + 1).result() == "spared"
    assert held(receiver) == before
    eventually(lambda: memory_of(receiver) < memory + 2**20)

    receiver.reset_rendezvous(step)
    sender.stream().send("again", name, to="worker-2", step=step)
    assert receiver.stream().recv(name, source="worker-1", step=step).result() == "again"


@pytest.mark.parametrize("how", ["timeout", "token", "stream"])
def test_a_receive_that_has_ended_takes_no_later_tensor(three, name, how):
    receiver, before = three[2], waiters(three[2])
    s, token = receiver.stream(), receiver.cancel_token()
    if how == "timeout":
        ended = s.recv(name, source="worker-1", timeout=0.05)
    else:
        ended = waiting(receiver, lambda: s.recv(name, source="worker-1", cancel=token).result())
        (token if how == "token" else s).cancel()
    with pytest.raises(
        execsvc.DeadlineExceededError if how == "timeout" else execsvc.CancelledError
    ):
        ended.result()
    assert waiters(receiver) == before
    three[1].stream().send("later", name, to="worker-2")
    assert receiver.stream().recv(name, source="worker-1").result() == "later"


def test_sends_that_race_timeouts_are_each_received_once(three, name):
    out, got = three[1].stream(), []
    for number in range(60):
        out.send(number, name, to="worker-2")
        while len(got) <= number:
            try:
                s = three[2].stream()
                got.append(s.recv(name, source="worker-1", timeout=number % 3 / 2000).result())
            except execsvc.DeadlineExceededError:
                pass
    assert got == list(range(60))


def test_an_unknown_worker_is_named(three, name):
    svc = three[1]
    for node in (svc.stream().send(1, name, to="nobody"), svc.stream().recv(name, source="nobody")):
        with pytest.raises(execsvc.NotFoundError, match="no worker named 'nobody'"):
            node.result()


def test_cache_stats_counts_the_active_steps(three, name):
    svc = three[1]
    before, s = svc.cache_stats()["rendezvous"], svc.stream()
    for key, step in ((name, 101), (name + "/", 101), (name, 102)):
        s.send(0, key, step=step).result()
    receiving(svc, name, step=103)
    assert svc.cache_stats()["rendezvous"] == before + 3
    for step in (101, 102, 103):
        svc.reset_rendezvous(step)
    assert svc.cache_stats()["rendezvous"] == before


def test_unclaimed_tensors_are_bounded_even_when_empty(start_cluster):
    cluster = start_cluster(2, "--max-rendezvous-bytes", "64KiB")
    sender, receiver = cluster.connect(), cluster.connect("worker-1")
    item = np.zeros(40_000, np.uint8)
    sender.stream().send(item, "a", to="worker-1").result()
    for refused in (
        sender.stream().send(item, "b", to="worker-1"),
        receiver.stream().send(item, "b"),
    ):
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_rendezvous_bytes of 65536"):
            refused.result()

    with pytest.raises(execsvc.ResourceExhaustedError, match="start the receive before"):
        sender.stream().send(np.ones(100_000), "large", to="worker-1").result()

    # A receive that waits needs no room.
    receive = receiving(receiver, "large", source="worker-0")
    sender.stream().send(np.ones(100_000), "large", to="worker-1")
    assert receive.result().sum() == 100_000

    receiver.stream().recv("a", source="worker-0").result()
    s = sender.stream()
    for number in range(65):
        s.send(None, str(number), to="worker-1")
    with pytest.raises(execsvc.ResourceExhaustedError):
        s.sync()
    assert 32 <= held(receiver)["unclaimed"] <= 64
