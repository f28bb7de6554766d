"""One client's requests, spread over the workers that serve a model."""

import contextlib
import os
import pickle
import threading
from collections import Counter

import numpy as np
import pytest
import trio
import trio.testing

import execsvc
from support.clusters import ClusterProcesses
from support.processes import Child
from support.waiting import PATIENCE, eventually, in_background

MODEL = '''
import os
import time

import numpy as np


class Model:
    """Doubles x, and says which daemon did. While the file `gate` exists, it holds the answer."""

    def __init__(self, config):
        pass

    def __call__(self, inputs):
        if inputs["x"][0] == -1:
            os._exit(3)
        if inputs["x"][0] == -2:
            raise ValueError("not that one")
        while "gate" in inputs and os.path.exists(f"{inputs['gate'][0]}.{os.getppid()}"):
            time.sleep(0.005)
        return {"y": inputs["x"] * 2, "daemon": np.full(len(inputs["x"]), os.getppid())}

    def generate(self, inputs, context):
        for part in range(3):
            yield {"part": np.array([part]), "daemon": np.array([os.getppid()])}
'''


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    path = tmp_path_factory.mktemp("spreading") / "model.py"
    path.write_text(MODEL)
    return ("--model", f"double={path}")


@pytest.fixture(scope="module")
def serving(flags):
    """Three workers, of which the leader lacks the model."""
    with ClusterProcesses() as cluster:
        cluster.add()
        for _ in range(2):
            cluster.add(*flags)
        for name in ("worker-1", "worker-2"):
            cluster.connect(name).model("double", timeout=PATIENCE)
        yield cluster


def ask(model, x=1, **options):
    """Return the pid of the daemon that answered."""
    outputs = model.infer({"x": np.array([x])}, **options)
    assert outputs["y"].tolist() == [2 * x]
    return int(outputs["daemon"][0])


def reach(model, *daemons):
    """Ask until each of these daemons has answered."""
    missing = {daemon.pid for daemon in daemons}
    eventually(lambda: missing.discard(ask(model)) or not missing, describe=lambda: missing)
    return model


def spread(svc, *daemons):
    return reach(svc.model("double", spread=True, timeout=PATIENCE), *daemons)


def servers(cluster):
    return cluster["worker-1"], cluster["worker-2"]


@contextlib.contextmanager
def held(tmp_path, *daemons):
    """Yields an input that these daemons do not answer until the block ends."""
    gates = [tmp_path / f"gate.{daemon.pid}" for daemon in daemons]
    for gate in gates:
        gate.touch()
    try:
        yield {"gate": [str(tmp_path / "gate")]}
    finally:
        for gate in gates:
            gate.unlink()


@pytest.mark.parametrize("spreads", [False, True])
async def test_a_request_whose_wait_was_cancelled_says_so(serving, tmp_path, spreads):
    async with execsvc.aconnect(serving["worker-1"].tcp) as svc:
        model = await svc.model("double", spread=spreads)
        with held(tmp_path, *servers(serving)) as gate:
            pending = await model.submit({"x": np.array([1]), **gate})
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pending.result)
                await trio.testing.wait_all_tasks_blocked()
                nursery.cancel_scope.cancel()
        with trio.fail_after(PATIENCE), pytest.raises(execsvc.CancelledError, match="withdrawn"):
            await pending.result()


def test_requests_take_turns_among_the_workers_that_have_the_model(serving, face):
    model = spread(face.connect(serving.leader.tcp), *servers(serving))
    assert Counter(ask(model, x) for x in range(20)) == {each.pid: 10 for each in servers(serving)}
    assert (model.name, model.platform) == ("double", "python")


def test_stats_are_by_worker(serving, face):
    model = spread(face.connect(serving.leader.tcp), *servers(serving))
    before = model.stats()
    for _ in range(4):
        ask(model)
    gains = {
        name: now["successes"] - before[name]["successes"] for name, now in model.stats().items()
    }
    assert gains == {"worker-1": 2, "worker-2": 2}


def test_a_busy_worker_is_passed_over(serving, face, tmp_path):
    slow, quick = servers(serving)
    model = spread(face.connect(serving.leader.tcp), slow, quick)
    eventually(lambda: ask(model) == quick.pid)
    with held(tmp_path, slow) as gate:
        pending = model.submit({"x": np.array([5]), **gate})
        assert {ask(model) for _ in range(10)} == {quick.pid}
    assert pending.result()["daemon"] == slow.pid


def test_generations_are_spread_and_count_as_work(serving):
    model = spread(serving.connect(), *servers(serving))
    with model.generate({"x": np.array([1])}) as parts:
        first = next(parts)
        assert first["daemon"][0] not in {ask(model) for _ in range(4)}
        assert [int(part["part"][0]) for part in parts] == [1, 2]
    reach(model, *servers(serving))


def test_a_model_s_own_error_is_not_tried_elsewhere(serving):
    model = spread(serving.connect(), *servers(serving))

    def failures():
        return sum(each["failures"] for each in model.stats().values())

    before = failures()
    with pytest.raises(execsvc.Error, match="not that one"):
        ask(model, -2)
    assert failures() == before + 1


def test_deadlines_tokens_and_cancel_reach_the_chosen_worker(serving, tmp_path):
    svc = serving.connect()
    model = spread(svc, *servers(serving))
    with held(tmp_path, *servers(serving)) as gate:
        inputs = {"x": np.array([1]), **gate}
        with pytest.raises(execsvc.DeadlineExceededError):
            model.infer(inputs, timeout=0.05)
        token = svc.cancel_token()
        by_token, by_hand = model.submit(inputs, cancel=token), model.submit(inputs)
        token.cancel()
        by_hand.cancel()
        for pending in (by_token, by_hand):
            with pytest.raises(execsvc.CancelledError):
                pending.result()
    ask(model, cancel=svc.cancel_token())


def test_a_model_that_nobody_has_is_not_found(serving, face):
    svc = face.connect(serving.leader.tcp)
    for timeout in (None, 0, 0.3):
        with pytest.raises(execsvc.NotFoundError, match="no worker serves model 'triple'"):
            svc.model("triple", spread=True, timeout=timeout)
    with pytest.raises(execsvc.InvalidArgumentError, match="version"):
        svc.model("double", 0, spread=True)


def test_a_timeout_waits_for_some_worker_to_offer_the_model(serving, name):
    opening = in_background(serving.connect().model, name, spread=True, timeout=PATIENCE)
    host = serving.connect("worker-2")
    token = host.cancel_token()
    offer = in_background(host.serve, name, lambda inputs: {"y": inputs["x"] + 1}, cancel=token)
    model = opening.result()
    assert model.infer({"x": np.array([1])})["y"] == 2
    token.cancel()
    offer.exception()
    with pytest.raises((execsvc.UnavailableError, execsvc.NotFoundError), match=name):
        eventually(lambda: not model.infer({"x": np.array([1])}))


def test_a_full_worker_passes_the_request_on_and_all_full_is_an_error(serving, name):
    release, entered = threading.Event(), threading.Semaphore(0)

    def model_function(inputs):
        entered.release()
        release.wait(PATIENCE)
        return inputs

    hosts = [serving.connect(worker) for worker in ("worker-1", "worker-2")]
    for host in hosts:
        in_background(host.serve, name, model_function, {"max_queue": 1, "max_batch_size": 1})
    direct = [host.model(name, timeout=PATIENCE) for host in hosts]
    model = serving.connect().model(name, spread=True)
    eventually(lambda: len(model.stats()) == 2)
    x = {"x": np.zeros(1)}
    try:
        for each in direct:
            each.submit(x)
            assert entered.acquire(timeout=PATIENCE)
        direct[0].submit(x)
        direct[0].stats()
        accepted = in_background(model.infer, x)  # worker-1 comes first, and is full.
        eventually(lambda: direct[1].stats()["waiting"] == 1, describe=direct[1].stats)
        with pytest.raises(execsvc.ResourceExhaustedError, match="max_queue"):
            model.infer(x)
    finally:
        release.set()
    assert accepted.result()["x"] == 0


def test_an_unloaded_worker_is_left_out_until_it_has_the_model_again(serving):
    first, second = servers(serving)
    model, operator = spread(serving.connect(), first, second), serving.connect("worker-1")
    operator.unload_model("double")
    try:
        assert {ask(model) for _ in range(6)} == {second.pid}
    finally:
        operator.load_model("double")
    reach(model, first)


def test_it_pickles_and_survives_a_fork(serving):
    def in_another_process(model):
        def daemons():
            seen = set()
            while len(seen) < 2:
                seen.add(int(model.infer({"x": np.array([1])})["daemon"][0]))
            return sorted(seen)

        print(daemons())
        if os.fork() == 0:
            print(daemons())
            os._exit(0)
        os.wait()

    model = spread(serving.connect())
    with Child(in_another_process, pickle.loads(pickle.dumps(model))) as child:
        assert child.remaining_lines() == 2 * [str(sorted(each.pid for each in servers(serving)))]


def test_it_ends_with_its_client(serving):
    with execsvc.connect(serving.leader.tcp) as svc:
        model = spread(svc, *servers(serving))
    with pytest.raises(execsvc.FailedPreconditionError, match="closed"):
        ask(model)


def test_a_daemon_with_no_cluster_is_its_only_worker(start_daemon, flags):
    daemon = start_daemon(*flags)
    with execsvc.connect(daemon.unix) as svc:
        assert ask(svc.model("double", spread=True)) == daemon.pid


@pytest.mark.slow
def test_a_request_outlives_its_worker_and_workers_are_picked_up(
    start_cluster, flags, face, tmp_path
):
    cluster = start_cluster(2, *flags)
    first, second = cluster.daemons.values()
    model = spread(face.connect(first.tcp), first, second)
    eventually(lambda: ask(model) == first.pid)
    with held(tmp_path, second) as gate:
        x = np.array([7])
        pending = model.submit({"x": x, **gate})
        x[0] = 0  # What is sent again must be what was submitted.
        eventually(lambda: model.stats()["worker-1"]["running"])
        second.kill()
        outputs = pending.result()
    assert (outputs["y"], outputs["daemon"]) == (14, first.pid)
    assert {ask(model) for _ in range(6)} == {first.pid}
    cluster.restart("worker-1")
    reach(model, second, cluster.add())


@pytest.mark.slow
def test_it_goes_on_without_the_leader_until_no_worker_is_left(start_cluster, flags):
    cluster = start_cluster(2, *flags)
    leader, worker = cluster.daemons.values()
    model = spread(cluster.connect(), leader, worker)
    leader.kill()
    assert {ask(model) for _ in range(6)} == {worker.pid}
    worker.kill()
    with pytest.raises(execsvc.UnavailableError):
        ask(model)
    with pytest.raises(execsvc.UnavailableError, match="no worker serves model 'double'"):
        ask(model)
    cluster.restart("worker-0")
    cluster.connect().model("double")
    assert ask(model) == leader.pid


@pytest.mark.slow
def test_it_opens_on_a_worker_while_the_leader_is_down(start_cluster, flags):
    cluster = start_cluster(3, *flags)
    svc = cluster.connect("worker-1")
    assert len(svc.workers()) == 3
    cluster.leader.kill()
    spread(svc, *servers(cluster))


@pytest.mark.slow
def test_a_frozen_worker_costs_its_requests_the_keep_alive_time(start_cluster, flags):
    cluster = start_cluster(2, *flags)
    leader, worker = cluster.daemons.values()
    model = spread(cluster.connect(keep_alive=2), leader, worker)
    cluster.freeze("worker-1")
    assert {ask(model) for _ in range(6)} == {leader.pid}
    cluster.thaw("worker-1")
    reach(model, worker)


@pytest.mark.slow
def test_an_input_that_crashes_the_model_is_tried_only_twice(start_cluster, flags):
    cluster = start_cluster(3, *flags)
    model = spread(cluster.connect(), *cluster.daemons.values())
    with pytest.raises(execsvc.UnavailableError, match="lost its instance"):
        ask(model, -1)
    failures = [each["failures"] for each in model.stats().values()]
    assert sorted(failures) == [0, 1, 1]


@pytest.mark.slow
def test_threads_lose_no_request_while_a_worker_dies(start_cluster, flags):
    cluster = start_cluster(2, *flags)
    model = spread(cluster.connect(), *cluster.daemons.values())
    answers, stop = [], threading.Event()

    def keep_asking():
        while not stop.is_set():
            answers.append(ask(model, len(answers)))

    askers = [in_background(keep_asking) for _ in range(4)]
    eventually(lambda: len(answers) > 50)
    cluster["worker-1"].kill()
    mark = len(answers)
    eventually(lambda: len(answers) > mark + 50 or any(each.done() for each in askers))
    stop.set()
    for asker in askers:
        asker.result()
