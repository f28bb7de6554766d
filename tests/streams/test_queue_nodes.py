"""Queue operations as nodes."""

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.item_strategies import assert_same
from support.waiting import eventually


@pytest.mark.parametrize("size", [3, 300_000])
def test_an_item_flows_from_queue_to_queue_through_ops(svc, size):
    source, sink = new_queue(svc), new_queue(svc)
    image = np.arange(size, dtype="f4")
    source.enqueue({"image": image, "camera": "left"})
    with svc.stream() as s:
        t = s.dequeue(source)
        s.enqueue(sink, {"half": t["image"] * 0.5, "rest": (t["camera"], 7, image)})
    assert_same(sink.dequeue(timeout=0), {"half": image * 0.5, "rest": ("left", 7, image)})
    assert (source.size(), source.stats()["leased"]) == (0, 0)


def test_any_item_can_be_fetched_or_passed_on_whole(svc):
    q = new_queue(svc)
    item = [None, b"raw", {"when": np.array(["2020-01-01"], "M8[D]")}, np.float32(1)]
    q.enqueue(item)
    with svc.stream() as s:
        t = s.dequeue(q)
        s.enqueue(q, t)
        assert_same(t.result(), item)
    assert_same(q.dequeue(timeout=0), item)


def test_a_spec_gives_the_shape_before_the_item_arrives(svc):
    q = new_queue(svc, spec={"image": execsvc.Spec("uint8", (2, 3))})
    s = svc.stream()
    image = s.dequeue(q)["image"]
    assert (image.shape, image.dtype) == ((2, 3), np.uint8)
    with pytest.raises(execsvc.InvalidArgumentError):
        image @ image


def test_a_missing_key_fails_the_node_and_is_named(svc):
    s = svc.stream()
    gate = Gate(svc, s)
    part = gate.node["depth"]
    gate.open({"image": np.ones(2)})
    with pytest.raises(execsvc.InvalidArgumentError, match="depth"):
        part.result()


def test_a_batch_node_stacks_and_pads(svc):
    q = new_queue(svc)
    for length in (1, 2, 1):
        q.enqueue(np.ones(length, int))
    q.close()
    with svc.stream() as s:
        full, tail = s.dequeue_batch(q, 2, pad=-1), s.dequeue_batch(q, 2)
        assert full.result().tolist() == [[1, -1], [1, 1]]
        assert tail.shape == (1, 1)


def test_a_ragged_batch_fails_the_node_and_stays_queued(svc):
    q = new_queue(svc)
    for length in (1, 2):
        q.enqueue(np.ones(length))
    with pytest.raises(execsvc.InvalidArgumentError), svc.stream() as s:
        s.dequeue_batch(q, 2)
    assert [len(q.dequeue(timeout=0)) for _ in range(2)] == [1, 2]


def test_a_cancelled_batch_node_puts_back_what_it_gathered(svc):
    q = new_queue(svc)
    q.enqueue_batch(np.arange(3))
    s = svc.stream()
    s.dequeue_batch(q, 5)
    eventually(lambda: q.size() == 0)
    s.cancel()
    assert q.dequeue_batch(3, timeout=0).tolist() == [0, 1, 2]


def test_a_closing_client_puts_back_what_its_node_gathered(svc, target):
    q = new_queue(svc)
    q.enqueue_batch(np.arange(3))
    with execsvc.connect(target) as other:
        other.stream().dequeue_batch(other.queue(q.name), 5)
        eventually(lambda: q.size() == 0)
    assert q.dequeue_batch(3, timeout=10).tolist() == [0, 1, 2]


def test_an_enqueue_node_waits_for_room(svc):
    q = new_queue(svc, capacity=1)
    with svc.stream() as s:
        nodes = [s.enqueue(q, s.tensor(number)) for number in range(3)]
        eventually(lambda: q.stats()["waiting_enqueues"])
        assert not nodes[1].ready()
        assert [q.dequeue(timeout=10) for _ in nodes] == [0, 1, 2]


def test_an_enqueue_node_that_times_out_adds_nothing(svc):
    q = new_queue(svc, capacity=1)
    q.enqueue("first")
    with pytest.raises(execsvc.DeadlineExceededError), svc.stream() as s:
        s.enqueue(q, "late", timeout=0.02)
    q.close()
    assert list(q) == ["first"]


def test_an_enqueue_node_obeys_the_spec(svc):
    q = new_queue(svc, spec=execsvc.Spec("float32", (2,)))
    with pytest.raises(execsvc.InvalidArgumentError, match="float32"), svc.stream() as s:
        s.enqueue(q, s.run("ones", (2,), dtype="float64"))
    assert q.size() == 0


def test_deleting_the_queue_fails_a_waiting_node(svc):
    gate = Gate(svc, svc.stream())
    gate.queue.delete()
    with pytest.raises(execsvc.NotFoundError):
        gate.node.result(timeout=10)
