"""The `execsvc queue` commands other than `get`."""

import os
from pathlib import Path

import numpy as np
import pytest

from support.commands import EXECSVC, output_of, run_command


def write_files(**texts):
    for stem, text in texts.items():
        Path(f"{stem}.json").write_text(text)
    return [f"{stem}.json" for stem in texts]


def fail_once(queue, error):
    queue.lease(timeout=0).nack(error)


@pytest.mark.parametrize(
    "words",
    [["stats"], ["peek"], ["put", "-"], ["get", "-"], ["close"], ["delete"], ["redrive"]],
    ids=lambda words: words[0],
)
def test_a_misspelt_name_creates_no_queue(cli, client, name, words):
    client.queue(name)
    assert f"did you mean {name!r}" in cli(words[0], name + "x", *words[1:], stdin=b"1").error
    assert name + "x" not in client.queues()


@pytest.mark.parametrize("bad_name", ["", "x" * 5000, "\udcff"], ids=["empty", "long", "not UTF-8"])
def test_an_impossible_name_is_one_line(cli, bad_name):
    assert "a queue's name must be" in cli("put", bad_name, "-", "--create", stdin=b"1").error


def test_list_and_stats_show_counts_and_settings(cli, client, name):
    queue = client.queue(name, capacity=5, order="shuffle", max_attempts=2)
    queue.enqueue(1)
    assert cli("list", "--json").json[name] == cli("stats", name, "--json").json == queue.stats()
    source, dead = [row for row in cli("list").text.splitlines() if row.startswith(name)]
    assert "shuffle" in source and "1 of 5" in source
    assert "dead letters" in dead and " of " not in dead
    facts = dict(line.split(maxsplit=1) for line in cli("stats", name).text.splitlines())
    assert (facts["size"], facts["closed"], facts["dead_letter"]) == ("1", "no", f"{name}.dead")


def test_control_characters_never_reach_the_terminal(cli, client, name):
    bad = f"{name}\x1b[2J\u202e"
    queue = client.queue(bad)
    queue.enqueue({bad: np.array([bad]), "dtype": np.zeros(1, [(bad, "u1")])}, id=bad)
    fail_once(queue, bad)
    commands = [["close", bad, "--error", bad], ["list"], ["stats", bad], ["peek", bad]]
    for words in [*commands, ["delete", bad, "--force"]]:
        text = cli(*words).text
        assert r"\x1b[2J\u202e" in text and text.replace("\n", "").isprintable()


def test_peek_describes_items_and_leaves_them(cli, client, name):
    queue = client.queue(name, order="priority")
    queue.enqueue({"image": np.zeros((90, 60), "u1"), "loss": np.array([np.nan, 1])}, id="a")
    queue.enqueue(float("inf"), priority=2.5)
    fail_once(queue, "too dark")

    assert cli("peek", name, "-n", 5).text.splitlines() == [
        "0: {'image': uint8[90, 60], 'loss': float64[2] [nan 1.]}",
        "   id: a",
        "   attempts: 1",
        "   error: too dark",
        "1: inf",
        "   priority: 2.5",
    ]
    first, second = cli("peek", name, "-n", 2, "--json", "--output", "{n}.npz").json
    assert first["item"] == {
        "image": {"$array": {"dtype": "uint8", "shape": [90, 60]}},
        "loss": {"$array": {"dtype": "float64", "shape": [2], "values": [{"$float": "nan"}, 1]}},
    }
    assert (first["error"], second["item"]) == ("too dark", {"$float": "inf"})
    with np.load(first["file"]) as copy:
        assert copy["image"].shape == (90, 60)
    assert queue.size() == 2


def test_put_creates_only_when_asked_and_keeps_priorities(cli, client, name):
    late, early = write_files(late="1\n2\n", early="3")
    assert "--create" in cli("put", name, late, "--capacity", 7).error
    assert cli("put", name, late, "--create", "--capacity", 7, "--priority", 0.5).text
    assert cli("put", name, early, "--priority", -1).text
    queue = client.queue(name, create=False)
    assert (queue.capacity, [peeked.item for peeked in queue.peek(5)]) == (7, [3, 1, 2])


@pytest.mark.slow
def test_a_durable_queue_can_be_filled_and_read_across_a_restart(cli, start_daemon, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path / "data")
    assert cli("put", "q", "-", "--create", "--durable", "--target", daemon.tcp, stdin=b"[7]").text
    daemon.restart()
    assert cli("get", "q", "-", "--target", daemon.tcp).json == [7]


def test_putting_files_again_with_ids_adds_only_the_new_ones(cli, client, name):
    queue = client.queue(name)
    files = write_files(a="1", b="2")
    assert cli("put", name, files[0], "--id", "{file}").text
    facts = cli("put", name, *files, "--id", "{file}", "--json").json
    assert facts == {"queue": name, "accepted": 2, "duplicates": 1}
    assert [(peeked.id, peeked.item) for peeked in queue.peek(5)] == [("a.json", 1), ("b.json", 2)]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["one.json", "two.json", "--id", "x"], "all but one would be dropped"),
        (["two.json", "--id", "{file}"], "all but one would be dropped"),
        (["one.json", "absent.json"], "no such file"),
        (["one.json", os.curdir], "folder"),
        (["-", "-"], "only once"),
        (["one.json", "--priority", 1], "priority"),
    ],
)
def test_put_refuses_what_it_can_foresee_before_any_item(cli, client, name, words, reason):
    queue = client.queue(name)
    write_files(one="1", two="2\n3")
    assert reason in cli("put", name, *words).error
    assert queue.size() == 0


def test_put_into_a_full_queue_says_how_far_it_got(cli, client, name):
    queue = client.queue(name, capacity=2)
    error = cli("put", name, *write_files(a="1", b="2", c="3"), "--timeout", 0).error
    assert "c.json did not go in" in error and "2 items went in" in error
    assert queue.size() == 2


def test_put_is_not_one_of_a_queues_writers(cli, client, name):
    queue = client.queue(name, writers=1)
    assert cli("put", name, "-", stdin=b"1").text
    assert not queue.is_closed()


def test_close_keeps_items_and_delete_drops_them_only_by_force(cli, client, name):
    queue = client.queue(name)
    queue.enqueue(1)
    assert cli("close", name, "--json").json == {"queue": name, "items": 1}
    assert queue.is_closed()
    with queue.lease():
        assert "--force" in cli("delete", name).error
    assert cli("delete", name, "--json").json == {"queue": name, "items": 0}
    assert name not in client.queues()


def test_redrive_moves_dead_letters_back_or_elsewhere(cli, client, name):
    jobs, other = client.queue(name, max_attempts=1), client.queue(f"{name}-other", capacity=1)
    for job in range(4):
        jobs.enqueue(job)
        fail_once(jobs, "no")
    dead = f"{name}.dead"
    assert cli("redrive", dead, "-n", 1, "--json").json == {"queue": dead, "moved": 1}
    assert "no queue" in cli("redrive", dead, "--to", "nowhere").error
    assert "after moving 1 item" in cli("redrive", dead, "--to", other.name, "--timeout", 0.2).error
    assert "moved 2 items" in cli("redrive", dead).text
    assert [[peeked.item for peeked in q.peek(5)] for q in (jobs, other)] == [[0, 2, 3], [1]]


@pytest.mark.slow
def test_the_secret_comes_from_the_environment(start_daemon):
    secret = {"EXECSVC_AUTH": "a secret for this test"}
    command = (*EXECSVC, "queue", "list", "--target", start_daemon(env=secret).tcp)
    assert output_of(*command, env=secret) == "no queues\n"
    assert run_command(*command).returncode == 1


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["get", "q", "-", "-n", "0"],
        ["get", "q", "-", "-n", "1", "--all"],
        ["get", "q", "-", "--timeout", "-1"],
        ["put", "q", "-", "--priority", "nan"],
        ["list", "--jsno"],
    ],
)
def test_an_unreadable_command_line_has_status_2(cli, words):
    with pytest.raises(SystemExit) as ending:
        cli(*words)
    assert ending.value.code == 2
