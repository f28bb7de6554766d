"""What `serve --check` says of the cluster's settings. It connects to nothing."""

import socket

import pytest

from support.certificates import Certificates
from support.commands import EXECSVC, run_command


@pytest.fixture
def port():
    """One that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def check(*flags):
    return run_command(*EXECSVC, "serve", "--check", *flags)


def test_good_settings_are_printed(port):
    result = check("--name", "w", "--join", port, "--listen", "0", "--keep-alive", "2s")
    assert (result.returncode, result.stderr) == (0, "")
    for line in ('name = "w"', f'join = ["127.0.0.1:{port}"]', 'keep_alive = "2s"'):
        assert line in result.stdout


@pytest.mark.parametrize(
    ("flags", "complaints"),
    [
        (
            "--join {0} --advertise {0} --keep-alive 0 --join-timeout soon",
            ["join in the arguments needs name", "advertise in", "keep_alive", "join_timeout"],
        ),
        ("--name=-x-", ["a worker's name"]),
        (
            "--name w --listen {0} --join {0},0,0.0.0.0:{0}",
            ["own address", "127.0.0.1:0: it must name", "0.0.0.0:{0}: it must"],
        ),
        (
            "--name w --join {0} --advertise 0.0.0.0:{0} --tls-ca missing.pem",
            ["write tls://127.0.0.1:{0}", "nobody can connect", "bad tls_ca"],
        ),
        ("--name w --advertise localhost:0", ["has no TCP address"]),
    ],
)
def test_every_mistake_is_named(port, flags, complaints):
    result = check(*flags.format(port).split())
    assert result.returncode == 1
    for complaint in complaints:
        assert complaint.format(port) in result.stderr


def test_a_bad_name_is_not_also_called_missing(port):
    (line,) = check("--name", "gpu a", "--join", port).stderr.splitlines()
    assert "bad name" in line


def test_a_certificate_that_other_daemons_would_refuse_is_a_warning(tmp_path):
    ours, other = Certificates(tmp_path / "ours"), Certificates(tmp_path / "other")
    for identity, is_refused in ((ours.server, False), (other.server, True)):
        result = check("--name", "w", *ours.daemon_flags(mutual=True, identity=identity))
        assert (result.returncode, "will refuse" in result.stderr) == (0, is_refused)
