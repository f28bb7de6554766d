"""The saved figures, and the page that is made from them."""

import shutil

import pytest

from benchmarks.__main__ import PAGE, RESULTS
from benchmarks.harness import page
from benchmarks.harness.comparison import compare
from benchmarks.harness.records import Goal, Row, Run, Runs, Trial
from benchmarks.harness.results import Results
from benchmarks.rows import table

OURS, SLOW, FAST = (Trial(label, label) for label in ("ours", "slow", "fast"))
RATE = Row("rate", "A rate", "items/s", OURS, (SLOW, FAST), Goal("≥", 2))
MEMORY = Row("memory", "Memory", "MB", OURS, goal=Goal("<", 60))
PAGE_ROWS = [row for section in table.SECTIONS.values() for row in section]


def runs(*values):
    return Runs([{"items/s": value, "MB": value} for value in values])


@pytest.fixture
def record(tmp_path):
    path = tmp_path / "results.json"
    path.write_text('{"format": 1, "runs": {}, "rows": {}}')

    def record(commit, rows, measured):
        results = Results(path, [RATE, MEMORY])
        results.merge([compare(row, measured) for row in rows], Run(3, "a CPU", {"commit": commit}))
        results.save()
        return Results(path, [RATE, MEMORY])

    return record


def test_the_page_and_its_plot_show_the_saved_figures(tmp_path):
    copy = tmp_path / PAGE.name
    shutil.copy(PAGE, copy)
    page.rewrite(copy, table.SECTIONS, Results(RESULTS, PAGE_ROWS))
    for suffix in (".md", ".svg"):
        made, kept = (path.with_suffix(suffix).read_text() for path in (copy, PAGE))
        assert made == kept, "run scripts/benchmark --redraw"


def test_no_two_rows_are_saved_under_one_key():
    assert len({row.key for row in PAGE_ROWS}) == len(PAGE_ROWS)


def test_a_ratio_is_against_the_fastest_peer_within_each_repeat(record):
    measured = {OURS: runs(10, 60, 40), SLOW: runs(1), FAST: runs(10, 20, 40)}
    saved = record("one", [RATE], measured).comparison(RATE)
    assert (saved.ratio, list(saved.peers), saved.verdict) == (
        (1, 1, 3),
        ["fast", "slow"],
        "missed",
    )


def test_a_goal_is_not_met_while_a_peer_is_missing(record):
    measured = {OURS: runs(50), SLOW: runs(1), FAST: Runs(problem="missing")}
    assert record("one", [RATE], measured).comparison(RATE).verdict == "incomplete"


def test_a_run_replaces_only_the_rows_that_it_measured(record):
    record("one", [RATE, MEMORY], {OURS: runs(50), SLOW: runs(1), FAST: runs(2)})
    results = record("two", [MEMORY], {OURS: runs(70)})
    assert (results.comparison(RATE).ours, results.comparison(MEMORY).ours) == (50, 70)
    commits = [results.runs[results.run_of(row)].versions["commit"] for row in (RATE, MEMORY)]
    assert commits == ["one", "two"]


def test_a_failed_trial_leaves_the_saved_figure(record):
    record("one", [MEMORY], {OURS: runs(50)})
    results = record("two", [MEMORY], {OURS: Runs(problem="failed")})
    assert results.comparison(MEMORY).ours == 50
    assert [run.versions["commit"] for run in results.runs.values()] == ["one"]
