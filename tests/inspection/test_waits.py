"""Why is it stuck?"""

import os

import numpy as np
import pytest

import execsvc
from support.gates import Gate, new_queue
from support.processes import Child
from support.waiting import blocked, eventually, in_background


def find(svc, section, **wanted):
    def rows():
        return svc.inspect()[section]

    def first():
        return next((row for row in rows() if wanted.items() <= row.items()), None)

    return eventually(first, describe=rows)


def wait(svc, **wanted):
    return find(svc, "waits", **wanted)


def test_like_waits_on_an_empty_queue_share_a_row_until_they_end(svc):
    q = new_queue(svc)
    calls = [blocked(q, q.dequeue) for _ in range(2)]
    row = wait(svc, name=q.name)
    assert (row["pid"], row["kind"], row["count"]) == (os.getpid(), "queue", 2)
    assert row["what"] == f"dequeue on queue {q.name!r}"
    assert row["reason"] == "the queue is empty, and nobody is writing to it"
    assert wait(svc, name=q.name)["seconds"] >= row["seconds"]
    with q.writer() as writer:
        assert f"pid {os.getpid()}" in wait(svc, name=q.name, cause="empty")["reason"]
        writer.put(1), writer.put(2)
    assert sorted(call.result() for call in calls) == [1, 2]
    assert q.name not in [row["name"] for row in svc.inspect()["waits"]]


def test_a_writer_and_a_reader_that_wait_in_the_client_are_shown(svc):
    full, empty = new_queue(svc, capacity=1), new_queue(svc)
    with full.writer() as writer, empty.reader() as reader:
        writer.put(1), writer.put(2)
        got = in_background(reader.get)
        row = wait(svc, what=f"writing to queue {full.name!r}")
        assert row["reason"] == "the queue is full (1 of 1 items), and nobody is reading it"
        wait(svc, what=f"reading queue {empty.name!r}", cause="empty_unwritten")
        full.dequeue(), empty.enqueue(3), got.result()


def test_a_queue_that_is_full_of_bytes_says_so(svc):
    q = new_queue(svc, max_bytes=1000)
    q.enqueue(np.zeros(800, "u1"))
    blocked(q, q.enqueue, np.zeros(800, "u1"))
    assert "(800 of 1,000 bytes)" in wait(svc, name=q.name, cause="full_unread")["reason"]


def test_the_process_that_holds_the_leases_is_named(svc):
    def hold(q):
        leases = [q.lease(ttl=None), q.lease(ttl=None)]
        print(len(leases))
        input()

    q = new_queue(svc)
    q.enqueue(1), q.enqueue(2)
    with Child(hold, q) as holder:
        holder.expect("2")
        in_background(q.join)
        blocked(q, q.dequeue)
        for verb in ("dequeue", "join"):
            row = wait(svc, what=f"{verb} on queue {q.name!r}", cause="leased")
            assert f"(pid {holder.pid}) has held 2 items (leased) for " in row["reason"]
        find(svc, "holdings", queue=q.name, pid=holder.pid, how="leased", items=2)
        find(svc, "clients", pid=holder.pid, leases=2, front="native", gone=False)


def test_a_stopped_client_is_seen_to_hold_items_and_not_to_read(svc, daemon):
    def read(target, name):
        with execsvc.connect(target) as svc, svc.queue(name).reader() as reader:
            reader.get()

    q = new_queue(svc)
    with Child(read, daemon.tcp, q.name) as reader:
        wait(svc, name=q.name, pid=reader.pid)
        reader.freeze()
        q.enqueue(np.zeros(2**25, "u1"))
        wait(svc, pid=reader.pid, cause="not_reading")
        find(svc, "holdings", queue=q.name, pid=reader.pid, how="prefetched", items=1)
        assert find(svc, "clients", pid=reader.pid)["unsent_bytes"] > 0
    q.delete()


def test_a_batch_that_lacks_items_is_told_from_an_empty_queue(svc):
    q = new_queue(svc)
    q.enqueue(1)
    blocked(q, q.dequeue_batch, 2)
    assert "too few items for a batch" in wait(svc, name=q.name, cause="batch")["reason"]


@pytest.mark.parametrize(
    ("kind", "cause", "call"),
    [
        ("cell", "unset", lambda svc, name: svc.latest(name).get()),
        ("queue", "missing", lambda svc, name: svc.queue(name, create=False, timeout=20)),
        ("model", "missing", lambda svc, name: svc.model(name, timeout=20)),
    ],
)
def test_a_wait_for_something_that_is_not_there(svc, name, kind, cause, call):
    in_background(call, svc, name)
    wait(svc, kind=kind, name=name, cause=cause)


def test_a_wait_for_a_result_is_traced_through_streams_to_its_queue(svc):
    first, second = svc.stream(), svc.stream()
    gate = Gate(svc, first)
    result = in_background(second.run("negative", gate.node).result)
    root = f"is at dequeue on queue {gate.queue.name!r}: the queue is empty"
    assert root in wait(svc, what="waiting for a result", cause="other_stream")["reason"]
    stream = find(svc, "streams", head="negative", unfinished=1)
    assert "another stream" in stream["reason"] and root in stream["reason"]
    wait(svc, kind="queue", name=gate.queue.name, cause="empty_unwritten")
    gate.open(np.arange(2))
    assert result.result().tolist() == [0, -1]
    find(svc, "streams", id=stream["id"], client=stream["client"], finished=1, head=None)


def test_a_wait_for_a_result_is_explained_although_its_handle_was_not_kept(svc):
    q = new_queue(svc)
    result = in_background(lambda: svc.stream().dequeue(q).result())
    row = wait(svc, what="waiting for a result", cause="empty_unwritten")
    assert f"is at dequeue on queue {q.name!r}" in row["reason"]
    q.enqueue(1)
    assert result.result() == 1


def test_a_model_that_is_busy_or_loading_is_the_reason(svc, gate, tmp_path):
    result = in_background(svc.model("gated").infer, {"x": np.ones(1), "gate": str(gate)})
    assert "running one call for" in wait(svc, name="gated", cause="model_busy")["reason"]
    find(svc, "models", name="gated", running=1, state="ready")
    gate.touch(), result.result()

    svc.unload_model("gated")
    loaded = tmp_path / "loaded"
    load = in_background(svc.load_model, "gated", {"parameters": {"load_gate": str(loaded)}})
    try:
        wait(svc, name="gated", cause="loading", reason="the model is loading")
    finally:
        loaded.touch(), load.result()


def test_a_pipe_whose_sink_is_full(svc, name):
    source, sink = new_queue(svc), new_queue(svc, capacity=1)
    pipe = svc.pipe(name, source=source, through=svc.model("gated"), sink=sink)
    wait(svc, who=f"pipe {name!r}", name=source.name, cause="empty_unwritten")
    source.enqueue({"x": np.ones(1)}), source.enqueue({"x": np.ones(1)})
    wait(svc, who=f"pipe {name!r}", name=sink.name, cause="full_unread")
    assert f"at queue {sink.name!r}, the queue is full" in find(svc, "pipes", name=name)["reason"]
    find(svc, "holdings", queue=source.name, how="piped", items=1)
    pipe.cancel()


def test_a_stopped_readers_unsent_bytes_include_items_that_wait_their_turn(svc, daemon):
    def read(target, name):
        with (
            execsvc.connect(target, shared_memory=False) as svc,
            svc.queue(name).reader(prefetch=8) as reader,
        ):
            reader.get()
            print("reading")
            reader.get()

    q = new_queue(svc)
    q.enqueue(0)
    with Child(read, daemon.unix, q.name) as reader:
        reader.expect("reading")
        reader.freeze()
        for _ in range(8):
            q.enqueue(np.zeros(2**20, "u1"))
        wait(svc, pid=reader.pid, cause="not_reading")
        assert 3 * 2**20 <= find(svc, "clients", pid=reader.pid)["unsent_bytes"] < 9 * 2**20
    q.delete()


@pytest.mark.slow
def test_old_idle_waits_do_not_push_out_one_that_is_held_up(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        for _ in range(210):
            in_background(new_queue(svc).dequeue)
        eventually(lambda: svc.inspect()["left_out"]["waits"] == 10)
        full = new_queue(svc, capacity=1)
        full.enqueue(0)
        blocked(full, full.enqueue, 1)
        waits = svc.inspect()["waits"]
        assert (len(waits), waits[-1]["name"]) == (200, full.name)
