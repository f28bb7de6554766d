"""How wide a default window grows, on a clock that the test moves."""

import types

import pytest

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
    ("settings", "max_memory", "width"),
    [
        ({}, ROOMY, WIDENING),
        ({"capacity": 10**6}, ROOMY, WIDENING),
        ({"capacity": 1023}, ROOMY, (1023, 1023)),
        ({"capacity": 1}, ROOMY, (8, 8)),
        ({"durable": True}, ROOMY, (1024, 1024)),
        ({}, 2**28, (1024, 1024)),
    ],
)
def test_only_a_long_queue_in_ample_memory_widens(settings, max_memory, width):
    assert pace.Width.of(QueueSettings.for_new_queue("q", settings), max_memory) == width


@pytest.mark.parametrize(
    ("per_second", "item_bytes", "items"),
    [(10**6, 0, 4096), (10**6, 2048, 2048), (10**6, 8192, 1024), (50_000, 8, 2500), (99, 8, 1024)],
)
def test_a_writers_window_follows_the_rate_and_size_of_items(clock, per_second, item_bytes, items):
    writer = pace.WriterPace(WIDENING)
    clock.now = 1
    assert writer.window(per_second, per_second * item_bytes) == items


def test_a_writers_window_narrows_while_puts_go_on(clock):
    writer, confirmed = pace.WriterPace(WIDENING), 10**6
    clock.now = 1
    sent = confirmed + writer.window(confirmed, 0)
    for _ in range(4096):
        clock.now += 1
        confirmed += 2
        window = writer.window(confirmed, 0)
        assert confirmed + window > sent
        sent = confirmed + window
    assert window == 1024


@pytest.mark.parametrize(("item_bytes", "items"), [(64, 4096), (2**20, 1024)])
def test_a_quick_reader_fetches_further_only_for_tiny_items(clock, item_bytes, items):
    reader = pace.ReaderPace(WIDENING)
    for lap in range(1, 10):
        clock.now = lap / 1000
        ahead = reader.items_ahead(lap * 2000, item_bytes)
    assert ahead == items
