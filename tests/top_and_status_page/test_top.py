"""`execsvc top`, on a real pseudo-terminal."""

import contextlib
import json
import re
import shlex
import shutil
import signal

import pytest

from support.commands import EXECSVC, output_of, run_command
from support.gates import Gate
from support.processes import Child
from support.terminals import OnTerminal
from support.waiting import blocked, eventually, wait_for_stats

COLOUR = re.compile(rb"\x1b\[[0-9;]*3[0-7]m")
FOOTER = "q quit"


def top_of(daemon, *flags):
    return (*EXECSVC, "top", "--target", daemon.unix, "--interval", "0.1", *flags)


@pytest.fixture
def top(daemon):
    with contextlib.ExitStack() as stack:

        def start(of=daemon, **options):
            terminal = stack.enter_context(OnTerminal(*top_of(of), **options))
            terminal.wait_for(FOOTER)
            return terminal

        yield start


def test_it_names_who_waits_on_what_and_who_holds_the_lease(top, jam):
    terminal = top()
    text = terminal.wait_for("queue jobs: ", "full", "has held 1 leased item")
    assert re.search(rf"pid {jam.producer.pid}\) waits \S+: enqueue on queue 'jobs'", text)
    assert re.search(rf"pid {jam.holder.pid}\) has held 1 leased item for \d", text)
    assert COLOUR.search(terminal.output)
    jam.producer.kill()
    terminal.wait_for("Nothing waits.")


def test_it_shows_the_node_at_which_a_stream_stands(top, svc):
    gate = Gate(svc, svc.stream())
    terminal = top(columns=160)
    terminal.type("4")
    text = terminal.wait_until(lambda text: "Queues\n" not in text and "FIRST NODE" in text)
    assert f"dequeue on queue '{gate.queue.name}'" in text


def test_it_charts_depth_and_gives_rates(top, svc):
    queue = svc.queue("rising", capacity=100_000)
    terminal = top()
    terminal.wait_until(lambda text: re.search(r"rising +0 of 100,000 +▁+ +0 +0", text))

    def rises(text):
        queue.enqueue(1)
        return re.search(r"rising .*[▂-▇]+█+ +[1-9][\d.,]* +0 ", text)

    terminal.wait_until(rises)


def test_it_scrolls_switches_pages_and_follows_the_windows_size(top, svc):
    for number in range(30):
        svc.queue(f"queue-{number:02}")
    terminal = top(columns=120, rows=24)
    terminal.wait_for("more: press 3", "OUTFLOW")
    terminal.type("\t\t")
    terminal.wait_for("1-18 of 32")
    terminal.type("\x1b[Bj")
    terminal.wait_for("3-20 of 32")
    terminal.type("\x1b[F")
    terminal.wait_for("15-32 of 32")
    terminal.resize(44, 50)
    text = terminal.wait_until(lambda text: text.count("queue-") == 30 and text.endswith("…"))
    assert "OUT/S" in text
    assert "OUTFLOW" not in text
    terminal.resize(3, 1)
    terminal.wait_until(lambda text: text == "ex…")
    terminal.resize(100, 24)
    terminal.type("7")
    terminal.wait_for("max_queues", FOOTER)


def test_wide_characters_keep_the_columns_in_line(top, svc):
    for name in ("plain", "待ち行列", "列" * 60):
        svc.queue(name, capacity=77)
    terminal = top(columns=80)
    terminal.wait_for("待ち行列", "列…", "plain")
    rows = ([row[x].data or "_" for x in range(80)] for row in terminal.screen.buffer.values())
    places = ["".join(row).find("0 of 77") for row in rows]
    [first, *others] = [place for place in places if place >= 0]
    assert others == [first, first]


def test_escape_sequences_in_a_name_are_shown_and_not_obeyed(top, svc):
    svc.queue("a\x1b]0;title\x07\x9b2J\nb")
    terminal = top(columns=160)
    terminal.wait_for(r"a\x1b]0;title\x07\x9b2J\nb")
    assert terminal.screen.title == ""


def test_a_plain_terminal_gets_only_ascii_and_no_colour(top, svc):
    svc.queue("café")
    terminal = top(env={"LC_ALL": "C", "NO_COLOR": "1"})
    terminal.wait_for(r"caf\xe9", "___")
    assert terminal.output.isascii()
    assert not COLOUR.search(terminal.output)


@pytest.mark.sampled
@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("\x03", 130), (signal.SIGTERM, 143)])
def test_it_gives_the_terminal_back_when_it_ends(top, ending, status):
    terminal = top()
    assert not terminal.is_as_it_was
    if isinstance(ending, str):
        terminal.type(ending)
    else:
        terminal.process.send_signal(ending)
    assert terminal.exit_status() == status
    assert terminal.is_as_it_was
    assert b"Traceback" not in terminal.output


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="job control needs bash")
def test_ctrl_z_gives_the_terminal_to_the_shell_until_fg(daemon):
    with OnTerminal("bash", "--norc", "--noediting", "+o", "history", "-ib") as terminal:
        terminal.type(shlex.join(top_of(daemon)) + "\n")
        terminal.wait_for(FOOTER)
        terminal.type("\x1a")
        terminal.wait_until(lambda text: "Stopped" in text and terminal.is_as_it_was)
        terminal.type("bg\n")
        terminal.wait_until(lambda _text: terminal.output.count(b"Stopped") == 2)
        assert terminal.is_as_it_was
        terminal.type("fg\n")
        terminal.wait_until(lambda text: "Stopped" not in text and not terminal.is_as_it_was)
        terminal.type("7")
        terminal.wait_for("max_queues")
        terminal.type("\x1a")
        terminal.wait_for("Stopped")
        terminal.type("kill %1\n")
        terminal.wait_until(lambda _text: b"Exit 143" in terminal.output)
        assert terminal.is_as_it_was


@pytest.mark.slow
def test_it_outlasts_a_daemon_that_dies_restarts_and_freezes(top, start_daemon):
    daemon = start_daemon()
    terminal = top(daemon)
    daemon.kill()
    terminal.wait_for("Offline", "no daemon answers")
    daemon.restart()
    terminal.wait_for("The daemon restarted", f"pid {daemon.pid}")
    daemon.process.send_signal(signal.SIGSTOP)
    terminal.wait_for("The daemon is not answering")
    terminal.type("q")
    assert terminal.exit_status() == 0
    assert terminal.is_as_it_was


@pytest.mark.slow
def test_it_shows_a_model_that_hangs_and_a_daemon_that_drains(top, busy_daemon):
    terminal = top(busy_daemon)
    terminal.wait_for("model endless: the model has been running one call")
    busy_daemon.process.terminate()
    terminal.wait_for("stopping")


@pytest.mark.slow
def test_it_prints_once_when_the_output_is_no_terminal(daemon, jam):
    text = output_of(*top_of(daemon))
    assert "\x1b" not in text
    assert f"(pid {jam.holder.pid}) has held 1 leased item" in text
    assert re.search(r"^jobs +\d of 3 +0 +0 ", text, re.MULTILINE)

    [finding] = json.loads(output_of(*top_of(daemon, "--json")))["findings"]
    assert [wait["pid"] for wait in finding["waits"]] == [jam.producer.pid]
    assert [holder["pid"] for holder in finding["holders"]] == [jam.holder.pid]


@pytest.mark.slow
def test_once_leaves_its_text_on_a_terminal(daemon):
    with OnTerminal(*top_of(daemon, "--once"), rows=80) as terminal:
        assert terminal.exit_status() == 0
        assert "Why is it stuck?" in terminal.text
    assert b"\x1b" not in terminal.output


@pytest.mark.slow
def test_without_a_daemon_it_says_so_and_leaves_the_terminal_alone(socket_folder):
    with OnTerminal(*EXECSVC, "top", "--target", f"unix:{socket_folder}/none.sock") as terminal:
        assert terminal.exit_status() == 1
        assert terminal.text.startswith("execsvc: ")
    assert b"\x1b" not in terminal.output


def test_an_interval_out_of_range_is_refused(daemon):
    result = run_command(*top_of(daemon, "--interval", "0"))
    assert result.returncode == 2
    assert "--interval: '0' is not from 0.1 to 3600 seconds" in result.stderr


def pass_on(source, sink):
    with source.lease(ttl=600) as lease:
        sink.enqueue(lease.item)


@pytest.mark.slow
def test_the_end_of_a_chain_of_waits_comes_first(daemon, svc):
    first, last = svc.queue("first", capacity=1), svc.queue("last", capacity=1)
    first.enqueue(0)
    last.enqueue(0)
    for number in range(2):
        blocked(first, first.enqueue, number)
    with Child(pass_on, first, last):
        wait_for_stats(last, waiting_enqueues=1)

        def both_blocked():
            findings = json.loads(output_of(*top_of(daemon, "--json")))["findings"]
            return [each["level"] for each in findings] == ["blocked"] * 2 and findings

        cause, effect = eventually(both_blocked)
    assert (cause["name"], effect["name"]) == ("last", "first")
    assert effect["seconds"] > cause["seconds"]
    assert effect["holders"][0]["waits_for"] == "enqueue on queue 'last'"
