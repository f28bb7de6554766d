"""Tests on one real Ray cluster. test_real_ray.py runs them, inside a network namespace."""

import contextlib
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import trio

import execsvc
from support.commands import ROOT, output_of, started
from support.namespaces import is_isolated
from support.waiting import eventually

if not is_isolated():
    pytest.skip("run these through test_real_ray.py", allow_module_level=True)

import ray
from ray.cluster_utils import Cluster

SECONDS = 240
pytestmark = pytest.mark.timeout(2 * SECONDS)

NODE = {"num_cpus": 2, "resources": {"disk": 1}}
MODEL = """
import os
import numpy as np

class Model:
    def __init__(self, config): ...
    def __call__(self, inputs):
        return {"y": inputs["x"] * 2, "daemon": np.full(len(inputs["x"]), os.getppid())}
"""


@pytest.fixture(scope="module", autouse=True)
def nodes():
    cluster = Cluster()
    try:
        cluster.add_node(**NODE, include_dashboard=False)
        cluster.add_node(**NODE)
        ray.init(cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def on(worker, function, *arguments):
    task = ray.remote(function).options(scheduling_strategy=execsvc.beside(worker))
    return ray.get(task.remote(*arguments), timeout=SECONDS)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def sockets():
    """Of this network namespace's daemons."""
    return set(re.findall(r"/\S+/ray-\w+\.sock", Path("/proc/net/unix").read_text()))


def once_back(function):
    """Return its first true result, trying again for as long as a daemon is down."""

    def attempt():
        with contextlib.suppress(execsvc.UnavailableError):
            return function()

    return eventually(attempt, SECONDS)


def wait_for_successor(svc, worker):
    def successor():
        found = svc.cluster_view().workers.get(worker.name)
        return found and found.alive and found.incarnation != worker.incarnation and found

    return once_back(successor)


def daemon_of(model):
    outputs = model.infer({"x": np.array([2])})
    assert outputs["y"] == 4
    return int(outputs["daemon"][0])


class TestWhileItRuns:
    @pytest.fixture(scope="class")
    def svc(self, nodes, tmp_path_factory):
        folder = tmp_path_factory.mktemp("cluster")
        (folder / "model.py").write_text(MODEL)
        with execsvc.cluster_on_ray(
            resources={"CPU": 1, "disk": 1},
            model={"double": folder / "model.py"},
            data_dir=folder / "data",
            per_worker={"worker-1": {"cpu_devices": 2}},
            timeout=SECONDS,
        ) as client:
            yield client

    def test_each_node_has_one_daemon_with_its_resources_and_settings(self, svc):
        assert (svc.name, svc.workers()) == ("worker-0", ["worker-0", "worker-1"])
        assert svc.check_alive("worker-1", timeout=SECONDS)
        places = [execsvc.beside(name).node_id for name in svc.workers()]
        assert sorted(places) == sorted(node["NodeID"] for node in ray.nodes())
        assert places[0] == ray.get_runtime_context().get_node_id()
        eventually(lambda: "disk" not in ray.available_resources(), SECONDS)
        assert ray.available_resources()["CPU"] == 2
        devices = [{each.name for each in svc.worker(name).devices()} for name in svc.workers()]
        assert ["cpu:1" in names for names in devices] == [False, True]

    def test_tasks_find_their_node_s_daemon_and_share_its_memory(self, svc):
        def look(queues):
            def is_shared(queue):
                queue.enqueue(np.ones(2**18))
                address = queue.dequeue().ctypes.data
                with open("/proc/self/maps") as maps:
                    spans = [line.split()[0].split("-") for line in maps if "memfd:" in line]
                return any(int(low, 16) <= address < int(high, 16) for low, high in spans)

            with execsvc.connect() as mine:
                return mine.name, is_shared(mine.queue("own")), [is_shared(q) for q in queues]

        queues = [svc.worker(name).queue("passed") for name in svc.workers()]
        assert on("worker-0", look, queues) == ("worker-0", True, [True, False])
        assert on("worker-1", look, queues) == ("worker-1", True, [False, True])

    def test_a_queue_that_an_actor_made_reaches_an_actor_on_the_other_node(self, svc):
        @ray.remote(num_cpus=0)
        class Party:
            async def open(self):
                self.svc = await execsvc.aconnect()
                self.queue = await self.svc.queue("between", capacity=2, writers=1)
                return self.queue

            async def total(self):
                return sum([int(item.sum()) async for item in self.queue])

        @ray.remote(num_cpus=0)
        class Producer:
            def fill(self, queue):
                with queue.writer() as writer:
                    for number in range(20):
                        writer.put(np.full(150_000, number, "int32"))

        consumer = Party.options(scheduling_strategy=execsvc.beside("worker-1")).remote()
        producer = Producer.options(scheduling_strategy=execsvc.beside("worker-0")).remote()
        queue = ray.get(consumer.open.remote(), timeout=SECONDS)
        outcomes = [producer.fill.remote(queue), consumer.total.remote()]
        assert ray.get(outcomes, timeout=SECONDS)[1] == 150_000 * sum(range(20))
        assert "between" in svc.worker("worker-1").queues()

    def test_models_and_clients_work_inside_tasks(self, svc):
        def use(client, one, spread):
            def daemon(model):
                return int(model.infer({"x": np.array([1])})["daemon"][0])

            seen = set()
            while len(seen) < 2:
                seen.add(daemon(spread))
            return client.workers(), daemon(one), seen

        pids = [svc.worker(name).pid for name in svc.workers()]
        models = svc.model("double"), svc.model("double", spread=True)
        assert on("worker-1", use, svc, *models) == (svc.workers(), pids[0], set(pids))

    def test_the_secret_is_needed_and_shows_nowhere(self, svc):
        with pytest.raises(execsvc.UnauthenticatedError):
            execsvc.connect(svc.target)
        secret = re.search(rb"[0-9a-f]{64}", pickle.dumps(svc))[0]
        execsvc.connect(svc.target, auth=secret.decode()).close()
        shown = [svc, svc.queue("q"), svc.stats(), svc.inspect(), svc.cluster_view(), ray.nodes()]
        assert secret.decode() not in repr(shown)
        files = [
            *Path("/proc").glob("[0-9]*/cmdline"),
            *Path("/proc").glob("[0-9]*/environ"),
            *Path(os.environ["RAY_TMPDIR"]).rglob("*"),
        ]
        assert any(file.name == "raylet.out" for file in files)
        for file in files:
            with contextlib.suppress(OSError):
                assert not file.is_file() or secret not in file.read_bytes(), file

    def test_a_job_has_one_cluster_and_unknown_workers_are_named(self, svc):
        with pytest.raises(execsvc.AlreadyExistsError), execsvc.cluster_on_ray(1):
            pass
        with pytest.raises(execsvc.NotFoundError, match="worker-0, worker-1"):
            execsvc.beside("worker-2")
        assert execsvc.connect().pid == svc.pid

    @pytest.mark.parametrize("victim", ["daemon", "actor"])
    def test_a_worker_that_dies_is_restarted_with_its_durable_queues(self, svc, victim):
        before, pid = svc.cluster_view().workers["worker-1"], svc.worker("worker-1").pid
        queue = svc.worker("worker-1").queue(victim, durable=True)
        queue.enqueue(7)
        model = svc.model("double", spread=True)
        os.kill(pid if victim == "daemon" else parent_of(pid), signal.SIGKILL)
        eventually(lambda: daemon_of(model) and not is_running(pid), SECONDS)
        assert wait_for_successor(svc, before).address == before.address
        assert once_back(queue.dequeue) == 7
        new_pid = on("worker-1", lambda: execsvc.connect().pid)
        eventually(lambda: daemon_of(model) == new_pid, SECONDS)

    @pytest.mark.parametrize("victim", ["daemon", "actor"])
    def test_a_leader_that_dies_is_restarted_with_its_keys_and_workers(self, svc, victim):
        svc.kv.set(victim, b"kept")
        view = svc.cluster_view()
        os.kill(svc.pid if victim == "daemon" else parent_of(svc.pid), signal.SIGKILL)
        wait_for_successor(svc, view.workers["worker-0"])
        worker = svc.worker("worker-1", timeout=SECONDS)
        assert once_back(lambda: worker.kv.get(victim)) == b"kept"
        assert worker.incarnation == view.workers["worker-1"].incarnation

    def test_a_lost_node_s_worker_moves_to_a_new_one(self, svc, nodes):
        before, pid = svc.cluster_view().workers["worker-1"], svc.worker("worker-1").pid
        nodes.remove_node(*nodes.worker_nodes, allow_graceful=False)
        eventually(lambda: not is_running(pid), SECONDS)
        new = nodes.add_node(**NODE)
        wait_for_successor(svc, before)
        assert execsvc.beside("worker-1").node_id == new.node_id
        assert on("worker-1", lambda: execsvc.connect().name) == "worker-1"


def assert_nothing_is_left(pids=(), paths=()):
    eventually(lambda: not any(map(is_running, pids)) and not sockets(), SECONDS)
    eventually(lambda: not any(map(os.path.exists, paths)), SECONDS)
    eventually(lambda: ray.available_resources().get("disk") == 2, SECONDS)
    eventually(lambda: not ray.util.list_named_actors(all_namespaces=True), SECONDS)


def test_an_error_in_the_block_cleans_up_and_leaves_ray_running():
    with pytest.raises(KeyError), execsvc.cluster_on_ray(1, resources={"disk": 1}) as svc:
        assert on("worker-0", lambda: execsvc.connect().pid) == svc.pid
        others = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        (other,) = others - {execsvc.beside("worker-0").node_id}
        away = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(other, soft=False)
        task = ray.remote(lambda: execsvc.connect().name).options(scheduling_strategy=away)
        assert ray.get(task.remote(), timeout=SECONDS) == "worker-0"
        paths = sockets()
        raise KeyError
    assert len(paths) == 1 and not is_running(svc.pid)
    assert_nothing_is_left(paths=paths)
    with pytest.raises(execsvc.UnavailableError, match="execsvc serve"):
        execsvc.connect()
    with pytest.raises(execsvc.FailedPreconditionError, match="no cluster"):
        execsvc.beside("worker-0")


def test_a_killed_driver_takes_its_daemons_with_it(nodes):
    program = f"""if True:
        import time, execsvc
        wish = execsvc.cluster_on_ray(address={nodes.address!r}, resources=dict(disk=1))
        with wish as svc:
            print("daemons", *(svc.worker(name).pid for name in svc.workers()), flush=True)
            time.sleep(3600)
    """
    with started(sys.executable, "-c", program, stdout=subprocess.PIPE) as driver:
        pids = next(line for line in driver.stdout if line.startswith("daemons")).split()[1:]
        paths = sockets()
        assert len(pids) == len(paths) == 2 and all(map(is_running, pids))
        driver.kill()
        assert_nothing_is_left(pids, paths)


@pytest.mark.parametrize(
    ("arguments", "error", "complaint"),
    [
        ({"workers": 3, "timeout": 1}, execsvc.DeadlineExceededError, "2 of its nodes"),
        ({"resources": {"GPU": 1}}, execsvc.ResourceExhaustedError, "GPU"),
        ({"address": "auto"}, execsvc.FailedPreconditionError, "connected to Ray already"),
        ({"per_worker": {"worker-2": {}}}, execsvc.InvalidArgumentError, "worker-2"),
        ({"workers": 1, "max_memroy": 1}, execsvc.InvalidArgumentError, "mean max_memory"),
    ],
    ids=["nodes", "resources", "address", "worker", "setting"],
)
def test_a_start_that_fails_says_why_and_leaves_nothing(arguments, error, complaint):
    with pytest.raises(error, match=complaint), execsvc.cluster_on_ray(**arguments):
        pass
    assert_nothing_is_left()


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        complaint = pytest.raises(execsvc.AlreadyExistsError, match=f"worker-0.*:{port}")
        with complaint, execsvc.cluster_on_ray(1, port=port):
            pass


async def test_under_trio_with_tls_and_a_cancelled_task_cleans_up(tmp_path):
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "cert.pem"
    )
    tls = {"tls_ca": tmp_path / "ca.pem", "tls_cert": tmp_path / "cert.pem"}
    with trio.CancelScope() as scope:
        async with execsvc.cluster_on_ray(2, timeout=SECONDS, **tls) as svc:
            worker = await svc.worker("worker-1")
            assert worker.target.startswith("tls://") and await worker.ping()
            scope.cancel()
            await trio.sleep_forever()
    assert scope.cancelled_caught and not is_running(svc.pid) and not is_running(worker.pid)
    assert_nothing_is_left()


def run_as_a_job(nodes, script):
    env = {"RAY_ADDRESS": nodes.address}
    return output_of(sys.executable, script, env=env, timeout=SECONDS)


def test_the_pipeline_example_detects_every_frame(nodes):
    output = run_as_a_job(nodes, ROOT / "examples" / "two_node_pipeline.py")
    assert re.findall(r"camera (\d): found the line in 40 of 40", output) == ["0", "1"]


def test_the_first_program_of_the_guide_runs(nodes, tmp_path):
    page = (ROOT / "docs/guides/cluster.md").read_text().split("## Running on Ray")[1]
    (tmp_path / "page.py").write_text(textwrap.dedent(page.split("```python")[1].split("```")[0]))
    assert "worker-1 received 4950" in run_as_a_job(nodes, tmp_path / "page.py")
