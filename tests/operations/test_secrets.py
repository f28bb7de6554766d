import sys
from pathlib import Path

import pytest

import execsvc
from execsvc_server.settings import load_settings
from support.commands import EXECSVC, run_command
from support.platforms import HAS_LINUX_CALLS

SECRET = "correct-horse-42é"


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "secret"
    path.touch(0o600)
    path.write_text(SECRET, "utf-8")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", " \n\n"])
def test_a_secret_reads_the_same_however_it_was_saved(file, encoding, ending):
    file.write_bytes((SECRET + ending).encode(encoding))
    assert load_settings({"auth_file": file}, {}).auth == SECRET


@pytest.mark.parametrize("content", [b"\n", b"hunter2\nhunter3", b"hunter2\xff", b"hunter2" * 999])
def test_a_bad_file_is_named_and_not_quoted(file, content):
    file.write_bytes(content)
    with pytest.raises(execsvc.InvalidArgumentError, match="bad auth_file") as raised:
        load_settings({"auth_file": file}, {})
    assert str(file) in str(raised.value) and "hunter" not in str(raised.value).split(str(file))[1]


def test_a_secret_and_its_file_override_each_other(file):
    assert load_settings({"auth_file": file}, {"EXECSVC_AUTH": "weaker"}).auth == SECRET
    assert load_settings({"auth": "flag"}, {"EXECSVC_AUTH_FILE": "/absent"}).auth == "flag"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"auth": "a", "auth_file": "b"}, "keep one"),
        ({"inference_auth": "a"}, "needs auth"),
        ({"inference_auth": "a", "auth": "a"}, "must differ"),
    ],
)
def test_secrets_that_do_not_go_together_are_refused(given, cause):
    with pytest.raises(execsvc.InvalidArgumentError, match=cause):
        load_settings(given, {})


@pytest.mark.slow
def test_a_file_that_everybody_can_read_gets_a_warning(file):
    assert run_command(*EXECSVC, "serve", "--check", "--auth-file", file).stderr == ""
    file.chmod(0o644)
    result = run_command(*EXECSVC, "serve", "--check", "--auth-file", file)
    assert result.returncode == 0 and f"every user can read {file}" in result.stderr


@pytest.mark.slow
def test_a_secret_on_the_command_line_leaves_the_process_list(start_daemon):
    daemon = start_daemon("--auth", SECRET, "--inference-auth=second-secret")
    assert "prefer --auth-file" in daemon.log and SECRET not in daemon.log
    with execsvc.connect(daemon.tcp, auth=SECRET) as svc:
        assert svc.stats()["pid"] == daemon.pid
    if HAS_LINUX_CALLS:
        listed = Path(f"/proc/{daemon.pid}/cmdline").read_bytes()
        hidden = b"--auth\0" + b"x" * len(SECRET.encode()) + b"\0--inference-auth=" + b"x" * 13
        assert listed.endswith(hidden + b"\0")
    elif sys.platform == "linux":
        assert "stays in the process list" in daemon.log
