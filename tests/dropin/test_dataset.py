"""QueueDataset under a torch DataLoader."""

import traceback

import numpy as np
import pytest

import execsvc
from support.processes import Child
from support.waiting import PATIENCE, in_background, wait_for_stats

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def q(daemon, name):
    with execsvc.connect(daemon.unix) as svc:
        yield svc.queue(name, capacity=16)


def loader_of(q, method="fork", workers=3):
    return torch.utils.data.DataLoader(
        execsvc.QueueDataset(q),
        batch_size=8,
        num_workers=workers,
        multiprocessing_context=method,
        timeout=3 * PATIENCE,
    )


def produce(q, count, error=None):
    with q.writer() as writer:
        for number in range(count):
            writer.put({"number": number, "image": np.full((4, 4), number)})
    q.close(error=error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "workers"), [("fork", 3), pytest.param("spawn", 2, marks=pytest.mark.slow)]
)
def test_workers_share_the_items_and_end_with_the_queue(q, method, workers):
    batches = iter(loader_of(q, method, workers))
    in_background(produce, q, 301)
    numbers = []
    for batch in batches:
        assert torch.equal(batch["image"][:, 3, 3], batch["number"])
        numbers += batch["number"].tolist()
    assert sorted(numbers) == list(range(301))


def test_a_queue_closed_with_an_error_fails_the_loop(q):
    produce(q, 10, error="the camera broke")
    with pytest.raises(execsvc.AbortedError, match="the camera broke") as caught:
        list(loader_of(q))
    # Left to the cycle collector, the loader would wait 5 s for each of its workers.
    traceback.clear_frames(caught.tb)


def test_without_workers_every_item_comes_before_the_error(q):
    produce(q, 10, error="the camera broke")
    numbers = []
    with pytest.raises(execsvc.AbortedError, match="the camera broke"):
        for item in torch.utils.data.DataLoader(execsvc.QueueDataset(q), batch_size=None):
            numbers.append(int(item["number"]))
    assert numbers == list(range(10))


def test_without_workers_an_early_break_loses_nothing(q):
    produce(q, 16)
    for item in execsvc.QueueDataset(q, arrays="torch"):
        assert isinstance(item["image"], torch.Tensor)
        if item["number"] == 9:
            break
    wait_for_stats(q, size=6, leased=0)


@pytest.mark.slow
def test_what_is_not_a_queue_is_refused():
    with pytest.raises(execsvc.InvalidArgumentError, match=r"needs a named queue, .* not str"):
        execsvc.QueueDataset("frames")
    with pytest.raises(execsvc.InvalidArgumentError, match=r"close\(\) ends .* not ProcessQueue"):
        execsvc.QueueDataset(execsvc.ProcessQueue())


def test_without_torch_only_this_name_fails():
    def import_everything():
        import inspect
        import sys

        sys.modules["torch"] = None
        exec("from execsvc import *", {})
        inspect.getmembers(execsvc)
        try:
            execsvc.QueueDataset  # noqa: B018
        except execsvc.UnimplementedError as error:
            print(error)

    with Child(import_everything) as child:
        assert "QueueDataset needs the 'torch' extra" in child.line()
