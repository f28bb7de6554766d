import signal
import sys

import pytest

from execsvc.version import VERSION
from support.commands import EXECSVC, output_of, run_command


def test_version():
    assert output_of(*EXECSVC, "--version") == f"execsvc {VERSION}\n"


def test_no_command_lists_the_commands():
    result = run_command(*EXECSVC)
    assert result.returncode == 2
    assert all(command in result.stderr for command in ("serve", "status", "queue", "demo"))


@pytest.mark.sampled
@pytest.mark.parametrize("command", ["serve", "status", "check", "top", "trace", "queue", "demo"])
def test_each_command_has_help(command):
    assert f"usage: execsvc {command}" in output_of(*EXECSVC, command, "--help")


def test_reading_the_command_line_loads_nothing_heavy():
    script = "import sys, execsvc_server.cli.main, execsvc_server.cli.serve; print(*sys.modules)"
    loaded = output_of(sys.executable, "-c", script).split()
    assert not {"numpy", "trio", "msgpack", "tomllib", "execsvc_client"} & set(loaded)


def test_a_bad_setting_is_one_line():
    result = run_command(*EXECSVC, "serve", "--max-memory", "lots")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("execsvc: bad max_memory") and "512MiB" in line


@pytest.mark.parametrize("words", [["--atuh", "hunter2"], ["--atuh=hunter2"]])
def test_a_misspelt_flag_names_the_nearest_and_hides_its_value(words):
    result = run_command(*EXECSVC, "serve", *words)
    assert result.returncode == 2
    assert result.stderr == "execsvc: unknown flag --atuh; did you mean --auth?\n"


def test_a_misspelt_flag_of_an_action_names_the_nearest():
    result = run_command(*EXECSVC, "queue", "get", "jobs", "-", "--timeuot", "1s")
    assert result.stderr == "execsvc: unknown flag --timeuot; did you mean --timeout?\n"


@pytest.mark.sampled
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_serve_ends_cleanly_on_a_signal(start_daemon, signal_number):
    assert start_daemon().stop(signal_number) == 0


@pytest.mark.slow
def test_serve_on_a_taken_address_is_one_line(daemon):
    result = run_command(*EXECSVC, "serve", "--listen", daemon.tcp)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("execsvc: ") and daemon.tcp in line
