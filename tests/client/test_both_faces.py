"""One short use of each part of the API, on both faces. Each part's own tests go deeper."""

import pickle
import threading

import numpy as np
import pytest
import trio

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


def test_a_target_is_the_first_that_answers_and_defaults_to_the_variable(
    face, equipped, socket_folder, monkeypatch
):
    monkeypatch.setenv("EXECSVC_TARGET", f"unix:{socket_folder}/nobody.sock,{equipped.unix}")
    assert face.connect(None, wait=PATIENCE).pid == equipped.pid


def test_a_daemon_with_a_secret_needs_it(face, start_daemon):
    daemon = start_daemon(env={"EXECSVC_AUTH": "a long enough secret"})
    assert face.connect(daemon.tcp, auth="a long enough secret").pid == daemon.pid
    with pytest.raises(execsvc.UnauthenticatedError):
        face.connect(daemon.tcp, auth="some other secret")


@pytest.mark.slow
def test_a_local_daemon_takes_the_flags_as_keywords(face, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    settings = {"data_dir": tmp_path / "data", "model": {"mine": tmp_path / "model.py"}}
    svc = face.connect("local", http="127.0.0.1:0", **settings)
    assert svc.queue("q", durable=True).durable
    assert svc.model("mine").infer({"x": np.ones(1)})["y"].tolist() == [2]
    assert svc.stats()["http"]


def test_a_queue_is_opened_with_its_settings_and_deleted(svc, name):
    settings = {"capacity": 4, "max_bytes": 2**20, "max_age": 600, "dedupe_window": 8}
    svc.queue(name, **settings)
    q = svc.queue(name, create=False)
    assert {key: getattr(q, key) for key in settings} == settings
    assert name in svc.queues()
    q.delete()
    with pytest.raises(execsvc.NotFoundError):
        svc.queue(name, create=False)


def test_a_queue_orders_drops_and_dedupes_as_its_kind_says(svc, name):
    ranked = svc.queue(name, order="priority", exclusive=True)
    with ranked.writer() as w:
        for item, id, priority in (("late", 1, 3), ("again", 1, 0), ("early", 2, 1)):
            w.put(item, id=id, priority=priority)
    assert ranked.dequeue_batch(3, within=0) == ["early", "late"]
    fresh = svc.queue(f"{name}.fresh", capacity=1, order="shuffle", on_full="drop_oldest")
    fresh.enqueue_batch(np.arange(3))
    assert (fresh.dequeue(), fresh.stats()["dropped"]) == (2, 2)


@pytest.mark.slow
def test_items_come_out_as_torch_tensors(svc, name):
    torch = pytest.importorskip("torch")
    q = svc.queue(name)
    q.enqueue_batch(torch.ones(2, 1))
    assert torch.equal(q.dequeue(arrays="torch"), torch.ones(1))
    with q.reader(arrays="torch") as r:
        assert torch.equal(r.get(), torch.ones(1))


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


def test_a_node_takes_a_batch_and_asks_a_model(svc, name):
    svc.load_model("double")
    q = svc.queue(name)
    q.enqueue_batch({"x": np.arange(2.0)})
    with svc.stream() as s:
        assert s.infer(svc.model("double"), s.dequeue_batch(q, 2))["y"].result().tolist() == [0, 2]


def test_a_node_has_a_deadline_and_a_token_and_so_has_its_stream(svc, name):
    empty, token = svc.queue(name), svc.cancel_token(timeout=600)
    never = svc.stream().dequeue(empty)
    with pytest.raises(execsvc.DeadlineExceededError):
        svc.stream().run("negative", never, timeout=0).result()
    waiting = [
        svc.stream().run("negative", never, cancel=token),
        svc.stream(cancel=token).run("negative", never),
    ]
    token.cancel()
    for handle in waiting:
        with pytest.raises(execsvc.CancelledError):
            handle.result()


def test_a_token_calls_back_unless_that_is_undone(svc):
    token, called, undone = svc.cancel_token(), threading.Event(), threading.Event()
    token.on_cancel(undone.set)()
    token.on_cancel(called.set)
    token.cancel()
    assert called.wait(PATIENCE)
    assert not undone.is_set()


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


def test_a_checkpoint_is_saved_and_loaded(svc, name):
    with svc.stream() as s:
        s.save(f"data/{name}.safetensors", {"w": np.arange(2)})
        assert s.load(f"data/{name}.safetensors")["w"].result().tolist() == [0, 1]


def test_a_lone_daemon_is_its_own_only_worker(svc):
    assert svc.workers() == [svc.name]
    assert svc.check_alive(svc.name)
    assert svc.worker(svc.name).pid == svc.pid


def test_a_lone_daemon_keeps_keys_and_barriers(svc, name):
    svc.kv.set(name, b"value")
    assert (svc.kv.list(name), svc.kv.get(name)) == ([name], b"value")
    svc.kv.delete(name)
    assert svc.kv.list(name) == []
    svc.barrier(f"{name}.alone", parties=1)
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


async def test_async_objects_pickle_as_references(equipped, name):
    async with execsvc.aconnect(equipped.unix) as svc:
        await svc.load_model("double")
        q, model, token = await svc.queue(name), await svc.model("double"), svc.cancel_token()
        pickled = pickle.dumps((svc, q, model, token))
        await q.enqueue({"x": np.ones(1)})
        await token.cancel()

        def use():
            client, q, model, token = pickle.loads(pickled)
            return client.pid, model.infer(q.dequeue())["y"].tolist(), token.cancelled()

        assert await trio.to_thread.run_sync(use) == (equipped.pid, [2], True)


async def test_an_async_jvp_stops_at_stop_gradient(equipped):
    async with execsvc.aconnect(equipped.unix) as svc, svc.stream() as s:
        x = np.full(1, 3.0) * s.tensor(np.ones(1))
        y, dy = s.jvp(lambda x: s.xp.square(x) + s.run("stop_gradient", x), [x], [np.ones(1)])
        assert [(await each.result()).item() for each in (y, dy)] == [12, 6]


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
