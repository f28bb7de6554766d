import signal

import numpy as np
import pytest

import execsvc
from support.waiting import PATIENCE, eventually, wait_for_stats


@pytest.mark.sampled
@pytest.mark.parametrize("capacity", [1, 100])
def test_a_stopping_daemon_finishes_the_items_in_hand_that_fit_the_sink(
    start_daemon, model_flag, gate, tmp_path, capacity
):
    daemon = start_daemon(model_flag, "--data-dir", tmp_path / "data", "--grace", "600")
    with execsvc.connect(daemon.unix) as svc:
        source = svc.queue("source", durable=True)
        sink = svc.queue("sink", durable=True, capacity=capacity)
        svc.load_model("gated", {"max_batch_size": 1})
        for number in range(10):
            source.enqueue({"x": np.array([number]), "gate": np.array([str(gate)])})
        pipe = svc.pipe("p", source=source, through=svc.model("gated"), sink=sink)
        wait_for_stats(pipe, in_flight=3)
        daemon.process.send_signal(signal.SIGTERM)
        eventually(lambda: svc.stats()["stopping"])
        gate.touch()
        assert daemon.process.wait(PATIENCE) == 0
    assert "pipe 'p' stopped" not in daemon.log
    gate.unlink()
    daemon.restart()
    with execsvc.connect(daemon.unix) as svc:
        sink = svc.queue("sink")
        assert (sink.size(), sink.is_closed()) == (min(3, capacity), False)
        gate.touch()
        assert [sink.dequeue(timeout=PATIENCE)["y"].item() for _ in range(10)] == [*range(0, 20, 2)]
