"""The soak's verdict, on made-up series."""

import random

import pytest

from scripts.soaking.leftovers import excess
from scripts.soaking.run import alarms_in
from scripts.soaking.verdict import GAUGES, judge

SECONDS = 1800


def series(value_at, step=1.0):
    times = [index * step for index in range(int(SECONDS / step))]
    return [(seconds, value_at(seconds)) for seconds in times]


def verdict_on(gauges=None, ping=lambda _: 1.0, step=0.25):
    level = {name: series(lambda _: 50) for name in GAUGES}
    return judge(level | (gauges or {}), {"ping": series(ping, step)}, SECONDS)


def risen(verdict):
    assert not verdict.unjudged
    return [trend.name for trend in verdict.trends if trend.rose]


def test_noise_around_a_level_is_flat():
    chance = random.Random(0)
    memory = series(lambda _: chance.uniform(40, 60))
    assert not risen(verdict_on({"Daemon memory, MB": memory}, lambda _: chance.expovariate(1)))


@pytest.mark.parametrize("name", GAUGES)
def test_a_gauge_that_gains_one_a_minute_fails(name):
    assert risen(verdict_on({name: series(lambda seconds: 50 + seconds / 60)})) == [name]


def test_a_sawtooth_that_never_comes_all_the_way_down_fails():
    memory = series(lambda seconds: 50 + seconds % 30 + seconds / 200)
    assert risen(verdict_on({"Daemon memory, MB": memory})) == ["Daemon memory, MB"]


def test_growth_while_warming_up_is_allowed():
    memory = series(lambda seconds: min(seconds, SECONDS / 6))
    assert not risen(verdict_on({"Daemon memory, MB": memory}))


def test_a_tail_that_lengthens_fails_though_the_median_stays():
    def ping(seconds):
        return 1 + seconds / 100 if seconds % 10 == 0 else 1

    assert risen(verdict_on(ping=ping)) == ["p99 of ping, ms"]


def test_too_few_timings_prove_nothing():
    assert verdict_on(step=10).unjudged == ["p99 of ping, ms"]


def test_a_gauge_that_stops_before_the_last_window_proves_nothing():
    threads = series(lambda _: 50)[: SECONDS // 2]
    assert verdict_on({"Daemon threads": threads}).unjudged == ["Daemon threads"]


def test_a_single_byte_left_over_is_reported():
    (problem,) = excess({"bytes": 0, "clients": 1}, {"bytes": 1, "clients": 1})
    assert problem.startswith("bytes: 0 at the start, and 1 after")


@pytest.mark.parametrize("text", ["Traceback (most", "InternalError: x", "ERROR internal error"])
def test_an_alarming_line_in_any_log_is_reported(tmp_path, text):
    (tmp_path / "daemon.log").write_text("WARNING dropped a client\n")
    assert not alarms_in(tmp_path)
    (tmp_path / "clients.log").write_text(text)
    (alarm,) = alarms_in(tmp_path)
    assert "clients.log" in alarm
