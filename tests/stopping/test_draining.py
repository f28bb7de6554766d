"""What a signal does to the work in flight, and to those who wait."""

import os
import signal

import numpy as np
import pytest

import execsvc
from execsvc import UnavailableError
from support.gates import Gate
from support.waiting import PATIENCE, blocked, eventually, in_background, wait_for_stats

# A drain that waited when it should not would outlast the tests' patience.
ENDLESS = "--grace=1h"

HELD_MODEL = """
import os, time

class Model:
    def __init__(self, config):
        self.release = os.path.join(config["folder"], "release")

    def wait(self):
        while not os.path.exists(self.release):
            time.sleep(0.005)

    def __call__(self, inputs):
        self.wait()
        return {"y": inputs["x"] * 2}

    def generate(self, inputs, context):
        yield {"y": inputs["x"]}
        self.wait()
        yield {"y": inputs["x"] + 1}
"""


def begin_drain(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    daemon.wait_for_log("waiting up to")


def exit_status(daemon):
    return daemon.process.wait(PATIENCE)


@pytest.fixture
def serving(start_daemon, tmp_path):
    """A daemon whose model answers once `release` is called."""
    (tmp_path / "model.py").write_text(HELD_MODEL)
    daemon = start_daemon(ENDLESS, f"--model=held={tmp_path / 'model.py'}")
    daemon.release = (tmp_path / "release").touch
    yield daemon
    daemon.release()


@pytest.mark.slow
def test_five_requests_in_flight_finish_and_new_ones_are_refused(serving):
    with execsvc.connect(serving.unix) as svc:
        model = svc.model("held")
        pending = [model.submit({"x": np.full((1, 2), each)}) for each in range(5)]
        assert svc.stats()["ready"]
        begin_drain(serving)

        assert not svc.stats()["ready"]
        with pytest.raises(UnavailableError, match="shutting down") as refused:
            model.infer({"x": np.ones((1, 2**16))})
        assert not refused.value.outcome_unknown
        with pytest.raises(UnavailableError, match="shutting down"):
            execsvc.connect(serving.tcp)
        serving.release()

        assert [each.result()["y"][0, 0] for each in pending] == [0, 2, 4, 6, 8]
        assert exit_status(serving) == 0


@pytest.mark.slow
def test_a_lease_holder_may_use_a_model_until_its_lease_ends(serving):
    with execsvc.connect(serving.unix) as svc, execsvc.connect(serving.unix) as other:
        model, jobs, inputs = svc.model("held"), svc.queue("jobs"), {"x": np.ones((1, 2))}
        jobs.enqueue_batch(np.arange(2))
        ours, theirs = jobs.lease(), other.queue("jobs").lease()
        begin_drain(serving)
        serving.release()

        assert model.infer(inputs)["y"][0, 0] == 2
        ours.ack()
        with pytest.raises(UnavailableError, match="shutting down"):
            model.infer(inputs)
        theirs.ack()
        assert exit_status(serving) == 0


@pytest.mark.slow
def test_a_generation_runs_to_its_end(serving):
    with execsvc.connect(serving.unix) as svc:
        with svc.model("held").generate({"x": np.zeros(1)}) as parts:
            first = next(parts)
            begin_drain(serving)
            serving.release()

            assert [part["y"][0] for part in (first, *parts)] == [0, 1]
        assert exit_status(serving) == 0


@pytest.mark.slow
def test_submitted_nodes_finish_but_not_queue_nodes_that_wait_or_new_ones(serving):
    with execsvc.connect(serving.unix) as svc:
        working, waiting = svc.stream(), svc.stream()
        total = working.run("sum", working.infer(svc.model("held"), {"x": np.ones((1, 3))})["y"])
        gate = Gate(svc, waiting)
        begin_drain(serving)

        with pytest.raises(UnavailableError, match="shutting down"):
            gate.node.result()
        with pytest.raises(UnavailableError, match="shutting down"):
            (total + 1).result()
        serving.release()
        assert total.result() == 6
        assert exit_status(serving) == 0


def test_with_no_work_it_ends_every_wait_and_counts_what_it_drops(start_daemon, tmp_path):
    daemon = start_daemon(ENDLESS, "--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc, execsvc.connect(daemon.tcp) as idle:
        full, empty, few = svc.queue("full", capacity=2), svc.queue("empty"), svc.queue("few")
        full.enqueue_batch(np.arange(2))
        few.enqueue(1)
        svc.queue("kept", durable=True).enqueue(1)
        token, stream, reader = idle.cancel_token(), idle.stream(), idle.queue("empty").reader()
        assert stream.tensor(np.float32(1)).result(cancel=token) == 1
        waits = [
            in_background(full.join),
            in_background(svc.latest("cell").get),
            in_background(svc.queue, "later", create=False, timeout=3600),
            in_background(svc.model, "later", timeout=3600),
            blocked(empty, reader.get),
            blocked(empty, empty.dequeue),
            blocked(empty, empty.lease),
            blocked(few, few.dequeue_batch, 5),
            enqueue := blocked(full, full.enqueue, 3),
        ]
        eventually(lambda: len(svc.inspect()["waits"]) >= len(waits))

        assert daemon.stop() == 0
        assert all(isinstance(wait.exception(), UnavailableError) for wait in waits)
        assert not enqueue.exception().outcome_unknown
    assert "dropped 3 items that were not durable" in daemon.log
    assert "waiting up to" not in daemon.log


@pytest.mark.slow
def test_a_lease_can_be_finished_while_blocked_calls_end_at_once(start_daemon, tmp_path):
    daemon = start_daemon(ENDLESS, "--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc, execsvc.connect(daemon.unix) as other:
        jobs, results = svc.queue("jobs", durable=True), svc.queue("results", durable=True)
        full = svc.queue("full", capacity=1)
        others = other.queue("results")
        jobs.enqueue("job")
        lease, writer = jobs.lease(), full.writer()
        for number in range(3):
            writer.put(number)
        wait_for_stats(full, waiting_enqueues=1)
        begin_drain(daemon)

        with pytest.raises(UnavailableError) as refused:
            writer.flush()
        assert refused.value.enqueued == 1
        with pytest.raises(UnavailableError):
            lease.ack(forward=(full, "no room"))
        with pytest.raises(UnavailableError):
            jobs.lease()
        with pytest.raises(UnavailableError) as refused:
            others.enqueue("new")
        assert refused.value.enqueued == 0
        results.enqueue(svc.stream().run("add", 1, 2).result().item())
        lease.ack(forward=(results, "result"))
        assert exit_status(daemon) == 0

    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        assert svc.queue("jobs").size() == 0
        assert [each.item for each in svc.queue("results").peek(5)] == [3, "result"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["grace", "signal"])
def test_work_that_never_ends_is_cut_short_and_loses_nothing(start_daemon, tmp_path, ending):
    daemon = start_daemon("--grace=50ms" if ending == "grace" else ENDLESS, "--data-dir", tmp_path)
    with execsvc.connect(daemon.unix) as svc:
        jobs = svc.queue("jobs", durable=True)
        jobs.enqueue("job")
        lease = jobs.lease()
        begin_drain(daemon)
        if ending == "signal":
            daemon.process.send_signal(signal.SIGINT)

        assert exit_status(daemon) == 0
        daemon.wait_for_log(
            f"cutting short leases of .*pid {os.getpid()}" if ending == "grace" else "at once on"
        )
        daemon.restart()
        assert jobs.dequeue(timeout=PATIENCE) == lease.item
