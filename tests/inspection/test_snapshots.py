import json

import msgpack
import numpy as np
import pytest

import execsvc
from execsvc.wire.limits import MAX_FRAME_BYTES
from execsvc_server.inspection import shapes
from support.gates import new_queue
from support.processes import Child
from support.waiting import blocked, eventually, in_background


def test_a_snapshot_has_its_declared_shape_and_running_totals(svc, name):
    q = svc.queue(name, capacity=5)
    for _ in range(3):
        q.enqueue(np.zeros(10, "u1"))
    q.dequeue(), svc.latest(name).set(1)
    with svc.stream():
        snapshot = svc.inspect()
    json.dumps(snapshot, allow_nan=False)
    assert snapshot.keys() == shapes.Snapshot.__annotations__.keys()
    (row,) = (row for row in snapshot["queues"] if row["name"] == name)
    assert row.keys() == shapes.QueueRow.__annotations__.keys()
    expected = {"size": 2, "capacity": 5, "bytes": 20, "enqueued": 3, "dequeued": 1}
    assert expected.items() <= row.items()
    assert name in [cell["name"] for cell in snapshot["cells"]]
    limits = {limit["setting"]: limit for limit in snapshot["limits"]}
    assert 1 <= limits["max_connections"]["used"] < limits["max_connections"]["limit"]


def test_memory_is_still_laid_to_a_client_that_has_gone(svc):
    def fill(q):
        q.enqueue(np.zeros(10_000, "u1")), q.enqueue(np.zeros(2**20, "u1"))

    def rows():
        return [row for row in svc.inspect()["clients"] if row["pid"] == child.pid]

    q = new_queue(svc)
    with Child(fill, q) as child:
        child.finish()
    (row,) = eventually(lambda: [row for row in rows() if row["gone"]])
    assert row["memory"] >= 10_000 and row["shared_memory"] >= 2**20
    assert svc.inspect()["totals"]["gone_memory"] >= 10_000
    q.delete()
    eventually(lambda: not rows(), describe=rows)


@pytest.mark.slow
def test_a_crowded_snapshot_keeps_what_matters_and_counts_the_rest(start_daemon):
    with execsvc.connect(start_daemon().unix) as svc:
        queues = [svc.queue(f"{number:03}" + "\N{SNAKE}" * 250) for number in range(300)]
        blocked(queues[-1], queues[-1].dequeue)
        streams = [svc.stream() for _ in queues]
        nodes = [stream.dequeue(q) for stream, q in zip(streams, queues, strict=True)]
        svc.inspect()
        svc.queue("busy").enqueue(1)
        snapshot = eventually(lambda: (s := svc.inspect())["totals"]["nodes"] == len(nodes) and s)
    assert len(msgpack.packb(snapshot)) < MAX_FRAME_BYTES / 2
    assert snapshot["waits"][0]["what"] == f"dequeue on queue {queues[-1].name!r}"
    assert "busy" in [row["name"] for row in snapshot["queues"]]
    for section, count in {"queues": 301, "waits": 301, "streams": 300}.items():
        assert 0 < snapshot["left_out"][section] == count - len(snapshot[section])


def test_many_viewers_at_once_are_all_answered(svc):
    calls = [in_background(svc.inspect) for _ in range(20)]
    assert {call.result()["pid"] for call in calls} == {svc.pid}


async def test_the_async_client_inspects_too(daemon):
    async with execsvc.aconnect(daemon.unix) as svc:
        assert (await svc.inspect())["pid"] == daemon.pid
