"""One short use of each part of the API, on both faces. Each part's own tests go deeper."""

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess
from support.waiting import PATIENCE

MODEL = """
import numpy as np

import execsvc


class Model:
    inputs = {"x": execsvc.Spec("float64", (None,))}
    outputs = {"y": execsvc.Spec("float64", (None,))}

    def __init__(self, config):
        pass

    def __call__(self, inputs):
        return {"y": inputs["x"] * 2}

    def generate(self, inputs, context):
        for step in range(context.parameters["steps"]):
            yield {"y": inputs["x"] + step}
"""


@pytest.fixture(scope="module")
def equipped(tmp_path_factory):
    folder, root = map(tmp_path_factory.mktemp, ("model", "root"))
    (folder / "model.py").write_text(MODEL)
    flags = ("--model", f"double={folder}/model.py", "--root", f"data={root}", "--cpu-devices", 2)
    with DaemonProcess(*flags) as daemon:
        yield daemon


@pytest.fixture
def svc(face, equipped):
    return face.connect(equipped.unix, keep_alive=PATIENCE)


def test_a_client_knows_its_daemon(svc, equipped):
    assert (svc.target, svc.pid) == (equipped.unix, equipped.pid)
    assert svc.ping() > 0
    assert svc.stats()["incarnation"] == svc.incarnation
    svc.close()
    with pytest.raises(execsvc.Error, match="closed"):
        svc.ping()


def test_a_lost_daemon_is_unavailable(face, socket_folder):
    with pytest.raises(execsvc.UnavailableError) as caught:
        face.connect(f"unix:{socket_folder}/nobody.sock")
    assert (caught.value.code, caught.value.outcome_unknown) == ("UNAVAILABLE", False)


def test_a_queue_is_opened_with_its_settings_and_deleted(svc, name):
    settings = {"capacity": 4, "max_bytes": 2**20, "max_age": 600, "dedupe_window": 8}
    svc.queue(name, **settings)
    q = svc.queue(name, create=False)
    assert {key: getattr(q, key) for key in settings} == settings
    assert name in svc.queues()
    q.delete()
    with pytest.raises(execsvc.NotFoundError):
        svc.queue(name, create=False)


def test_batches_go_in_and_come_out(svc, name):
    q = svc.queue(name, capacity=3)
    q.enqueue(np.array([7]))
    with pytest.raises(execsvc.DeadlineExceededError) as caught:
        q.enqueue_batch(np.arange(6).reshape(3, 2), timeout=0)
    assert (caught.value.enqueued, q.size()) == (2, 3)
    assert q.dequeue_batch(2, pad=-1).tolist() == [[7, -1], [0, 1]]
    assert q.dequeue_batch(2, within=0, arrays="numpy").tolist() == [[2, 3]]
    q.enqueue(np.array([8]))
    q.close()
    assert q.is_closed()
    with pytest.raises(execsvc.QueueClosedError):
        q.dequeue_batch(2, exact=True)
    assert [item.tolist() for item in q] == [[8]]


def test_a_queue_closed_with_an_error_aborts_after_its_last_item(svc, name):
    q = svc.queue(name)
    q.enqueue(1)
    q.close(cancel_pending_enqueues=True, error="the camera broke")
    assert q.dequeue() == 1
    with pytest.raises(execsvc.AbortedError, match="the camera broke"):
        q.dequeue()


def test_sessions_carry_items_that_were_put_or_filled_in_place(svc, name):
    q = svc.queue(name, writers=1)
    with q.writer(window=2) as w:
        w.put({"camera": 1})
        w.flush()
        assert q.stats()["size"] == 1
        with w.reserve({"image": execsvc.Spec("uint8", (2,))}, extra={"camera": 3}) as item:
            item["image"][:] = 9
    with q.reader(prefetch=2, arrays="numpy") as r:
        assert r.get() == {"camera": 1}
        assert [(item["camera"], item["image"].tolist()) for item in r] == [(3, [9, 9])]


def test_a_failed_lease_is_set_aside_and_redriven(svc, name):
    dead, out = svc.queue(f"{name}.dead"), svc.queue(f"{name}.out")
    q = svc.queue(name, max_attempts=1, dead_letter=dead.name)
    q.enqueue(5, id="job")
    with q.lease(ttl=600) as lease:
        assert (lease.item, lease.attempt) == (5, 1)
        lease.extend(600)
        lease.nack(error="no good", delay=0)
    assert [(each.item, each.id, each.attempts, each.error) for each in dead.peek(2)] == [
        (5, "job", 1, "no good")
    ]
    assert dead.redrive(to=q) == 1
    q.lease().ack(forward=(out, 6))
    q.join(timeout=0)
    with out.lease_batch(2, within=0) as leases:
        assert leases[0].item == 6
    out.join(timeout=0)


def test_a_cell_holds_the_latest_item(svc, name):
    cell = svc.latest(name)
    first, second = cell.set("old"), cell.set("new")
    assert cell.get(newer_than=first) == (second, "new")
    cell.delete()
    with pytest.raises(execsvc.DeadlineExceededError):
        cell.get(timeout=0)


def test_a_stream_takes_from_one_queue_and_adds_to_another(svc, name):
    q = svc.queue(name, spec={"image": execsvc.Spec("float64", (2, 3))})
    out = svc.queue(f"{name}.out")
    q.enqueue({"image": np.ones((2, 3))})
    with svc.stream(in_flight=4, in_flight_bytes=2**20) as s:
        total = s.run("sum", s.dequeue(q)["image"], axis=0)
        s.enqueue(out, total)
        s.drain()
        svc.sync()
        assert (total.ready(), total.shape, total.dtype) == (True, (3,), np.float64)
        never = s.dequeue(q)
        s.cancel()
        with pytest.raises(execsvc.CancelledError):
            s.sync()
        with pytest.raises(execsvc.CancelledError):
            never.result()
    assert out.dequeue().tolist() == total.result().tolist() == [2, 2, 2]


def test_a_token_cancels_its_children(svc, name):
    token = svc.cancel_token()
    child = token.child()
    assert not child.cancelled()
    token.cancel()
    assert child.cancelled()
    with pytest.raises(execsvc.CancelledError):
        svc.queue(name).dequeue(cancel=child)


def test_a_model_is_loaded_asked_and_unloaded(svc):
    svc.load_model("double", config={"max_batch_size": 7})
    m = svc.model("double", version=1)
    assert (svc.models(), m.config["max_batch_size"]) == (["double"], 7)
    assert (list(m.inputs), list(m.outputs)) == (["x"], ["y"])
    assert m.infer({"x": np.ones(1)}, priority=1)["y"].tolist() == [2]
    assert m.stats()["batch_sizes"]
    with m.generate({"x": np.ones(1)}, parameters={"steps": 2}) as parts:
        assert [part["y"].tolist() for part in parts] == [[1], [2]]
    svc.unload_model("double")
    with pytest.raises(execsvc.Error, match="is not loaded"):
        m.infer({"x": np.ones(1)})


def test_a_pipe_runs_to_the_end_or_is_cancelled(svc, name):
    spec = {"x": execsvc.Spec("float64", (1,)), "camera": execsvc.Spec("int64", (1,))}
    q, out, dead = svc.queue(name, spec=spec), svc.queue(f"{name}.out"), svc.queue(f"{name}.dead")
    double = svc.function(lambda item: {"y": item["x"] * 2}, name=name)
    p = svc.pipe(name, source=q, through=double, sink=out, keep=("camera",), errors=dead)
    assert name in svc.pipes()
    q.enqueue({"x": np.ones(1), "camera": np.array([3])})
    q.close()
    p.wait()
    assert p.stats()["state"] == "finished"
    assert [(item["y"].item(), item["camera"].item()) for item in out] == [(2, 3)]
    idle = svc.pipe(f"{name}.idle", source=dead, sink=svc.queue(f"{name}.far"))
    idle.cancel()
    with pytest.raises(execsvc.CancelledError):
        idle.wait()


def test_functions_and_variables_are_found_by_name(svc, name):
    svc.function(lambda x: x.__array_namespace__().sum(x), name=name, jit=False).trace(np.ones(2))
    f, v = svc.get_function(name), svc.variable(name, np.zeros(2))
    assert name in svc.functions()
    assert name in svc.variables()
    with svc.stream() as s:
        s.assign(v, np.ones(2))
        s.assign_add(v, np.ones(2))
        assert s.run(f, s.read(v)).result() == 4
    f.delete()
    v.delete()
    assert name not in svc.functions() + svc.variables()
    assert svc.clear_caches() == svc.cache_stats()["context_id"]


def test_values_move_between_devices(svc):
    cpus = [each for each in svc.devices() if each.name.startswith("cpu:")]
    assert [(each.kind, each.memory_bytes > 0) for each in cpus] == [("cpu", True)] * 2
    x = svc.stream(device="cpu:1", placement="explicit").tensor(np.ones(1))
    assert (x.device, x.to_device("cpu:0").device) == ("cpu:1", "cpu:0")
    with svc.parallel_device(["cpu:0", "cpu:1"]) as p:
        first, second = (p.pack([np.ones(1), np.zeros(1)]) for _ in range(2))
        total = p.run("add", first, second)
        p.sync()
        assert [part.result().item() for part in p.unpack(total)] == [2, 0]


def test_files_are_written_listed_and_deleted(svc, name):
    files, folder = svc.files, f"data/{name}"
    files.makedirs(f"{folder}/inner")
    with files.open(f"{folder}/a.bin", "wb") as file:
        assert file.write(b"abc") == file.tell() == 3
        file.flush()
        assert files.stat(f"{folder}/a.bin").size == 3
        file.sync()
    assert files.list(folder) == ["a.bin", "inner"]
    files.delete(f"{folder}/a.bin")
    assert files.list(folder) == ["inner"]
    assert files.delete_recursively(folder) == (0, 0)
    assert not files.exists(folder)


def test_a_lone_daemon_keeps_keys_and_barriers(svc, name):
    svc.kv.set(name, b"value")
    assert (svc.kv.list(name), svc.kv.get(name)) == ([name], b"value")
    svc.kv.delete(name)
    assert svc.kv.list(name) == []
    with pytest.raises(execsvc.DeadlineExceededError):
        svc.barrier(name, parties=2, timeout=0)


def test_a_lone_daemon_receives_what_it_sent(svc, name):
    with svc.stream() as s:
        s.send(s.tensor(np.ones(1)), key=name, to=svc.name, step=7)
        assert s.recv(key=name, source=svc.name, step=7).result().tolist() == [1]


@pytest.mark.parametrize("setting", ["asynchronous", "streaming_enqueue"])
async def test_an_async_stream_cannot_be_made_to_wait(equipped, setting):
    async with execsvc.aconnect(equipped.unix) as svc:
        with pytest.raises(execsvc.InvalidArgumentError, match=f"{setting}=False"):
            svc.stream(**{setting: False})


async def test_an_async_tape_gives_sparse_gradients_more_than_once(equipped):
    """Not through `face`, since a tape belongs to the task that entered it."""
    async with execsvc.aconnect(equipped.unix) as svc, svc.stream() as s:
        table = s.tensor(np.ones((3, 1)))
        with s.tape(persistent=True) as tape:
            tape.watch(table)
            y = s.run("sum", s.run("take", table, np.array([2]), axis=0))
        (first,), (second,) = tape.gradient(y, [table]), tape.gradient(y, [table])
        assert isinstance(first, execsvc.IndexedSlices)
        assert (await first.indices.result()).tolist() == [2]
        assert (await first.values.result()).tolist() == [[1]]
        assert (await second.dense().result()).tolist() == [[0], [0], [1]]
