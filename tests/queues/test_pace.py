"""How wide a default window grows, on a clock that the test moves."""

import itertools
import types

import numpy as np
import pytest

import execsvc
from execsvc.queues.settings import QueueSettings
from execsvc_client.core.queues import pace

ROOMY = 2**30
WIDENING = pace.Width(1024, 4096)


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(pace, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize(
    ("settings", "memory", "width"),
    [
        ({}, ROOMY, WIDENING),
        ({"capacity": 10**6}, ROOMY, WIDENING),
        ({"capacity": 1023}, ROOMY, (1023, 1023)),
        ({"capacity": 1}, ROOMY, (8, 8)),
        ({"durable": True}, ROOMY, (1024, 1024)),
        ({"order": "priority"}, ROOMY, (1024, 1024)),
        ({"on_full": "drop_oldest"}, ROOMY, (1024, 1024)),
        ({}, 2**28, (1024, 1024)),
    ],
)
def test_only_a_long_queue_in_ample_memory_widens(settings, memory, width):
    assert pace.Width.of(QueueSettings.for_new_queue("q", settings), memory) == width


@pytest.mark.parametrize(("per_second", "items"), [(10**6, 4096), (50_000, 2500), (99, 1024)])
def test_a_writers_window_follows_the_rate(clock, per_second, items):
    writer = pace.WriterPace(WIDENING)
    clock.now = 1
    assert writer.window(per_second, in_use=1) == items


def test_a_writers_window_gives_up_only_its_slack(clock):
    writer = pace.WriterPace(WIDENING)
    for clock.now, in_use, items in [(1, 1, 4096), (2, 4096, 4096), (3, 2000, 2000), (4, 1, 1024)]:
        assert writer.window(10**6 + clock.now, in_use) == items


def test_a_widened_window_holds_no_more_large_items_than_a_usual_one(clock, name):
    with execsvc.connect("local", max_memory=ROOMY) as svc:
        q = svc.queue(name)
        writer = q.writer()

        def fill(item):
            for count in itertools.count():
                try:
                    writer.put(item, timeout=0)
                except execsvc.DeadlineExceededError:
                    return count

        def drain(count):
            q.dequeue_batch(count)
            writer.flush()

        for _ in range(4):
            drain(fill(np.zeros(1)))
        clock.now = 0.05
        assert fill(np.zeros(1)) == 1024 + 4096
        drain(1024 + 4096)
        assert fill(np.zeros(2048)) == 1024 + 1024


def test_a_default_window_fits_a_small_share_of_memory():
    with execsvc.connect("local", max_client_memory="4MiB") as svc:
        writer = svc.queue("q", capacity=1024, max_bytes=2**20).writer()
        with pytest.raises(execsvc.DeadlineExceededError):
            while True:
                writer.put(np.zeros(1024), timeout=0)


@pytest.mark.parametrize(("item_bytes", "items"), [(64, 4096), (2**20, 1024)])
def test_a_quick_reader_fetches_further_only_for_tiny_items(clock, item_bytes, items):
    reader = pace.ReaderPace(WIDENING)
    for lap in range(1, 10):
        clock.now = lap / 1000
        ahead = reader.items_ahead(lap * 2000, item_bytes)
    assert ahead == items
