"""Who may connect under TLS, and what the others are told."""

import json
import pickle
import threading
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

import execsvc
from support.certificates import Certificates
from support.commands import EXECSVC, output_of, run_command
from support.waiting import eventually


def test_the_target_says_tls_and_works_again(svc, certificates):
    assert svc.target.startswith("tls://127.0.0.1:")
    with execsvc.connect(svc.target, tls_ca=Path(certificates.ca)) as other:
        assert other.incarnation == svc.incarnation


def test_a_unix_socket_stays_plain(mutual_daemon):
    with execsvc.connect(mutual_daemon.unix) as svc:
        assert svc.pid == mutual_daemon.pid


def test_variables_name_the_files(mutual_daemon, certificates, monkeypatch):
    for name, path in certificates.client_options(mutual=True).items():
        monkeypatch.setenv(f"EXECSVC_{name.upper()}", path)
    with execsvc.connect(mutual_daemon.tcp) as svc:
        assert svc.pid == mutual_daemon.pid


def test_flags_name_the_files(mutual_daemon, certificates, name):
    with execsvc.connect(mutual_daemon.unix) as svc:
        svc.queue(name)
    cert, key = certificates.client
    files = ("--tls-ca", certificates.ca, "--tls-cert", cert, "--tls-key", key)
    shown = output_of(*EXECSVC, "status", "--json", "--target", mutual_daemon.tcp, *files)
    assert name in json.loads(shown)["queues"]


def test_a_plain_client_is_told_to_use_tls(tls_daemon):
    with pytest.raises(execsvc.FailedPreconditionError, match="tls://HOST:PORT"):
        execsvc.connect(tls_daemon.tcp.removeprefix("tls://"))


def test_a_tls_client_is_told_that_the_daemon_is_plain(daemon, certificates):
    with pytest.raises(execsvc.FailedPreconditionError, match="does not speak TLS"):
        execsvc.connect(f"tls://{daemon.tcp}", tls_ca=certificates.ca)


def test_naming_an_authority_never_gives_a_plain_connection(daemon, certificates):
    with pytest.raises(execsvc.InvalidArgumentError, match=f"write tls://{daemon.tcp}"):
        execsvc.connect(daemon.tcp, tls_ca=certificates.ca)


def test_an_unknown_authority_is_not_trusted(tls_daemon, tmp_path):
    for tls_ca in (None, Certificates(tmp_path).ca):
        with pytest.raises(execsvc.UnauthenticatedError, match=r"cannot trust.*tls_ca"):
            execsvc.connect(tls_daemon.tcp, tls_ca=tls_ca)
    tls_daemon.wait_for_log(r"refused a client at 127\.0\.0\.1: TLS failed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "expired", "words"),
    [("127.0.0.1", True, "has expired"), ("other.example", False, "a name that the certificate")],
)
def test_an_expired_or_misnamed_daemon_is_not_trusted(certificates, host, expired, words):
    cert, key = certificates.issue(host, expired=expired)
    files = {"tls_ca": certificates.ca, "tls_cert": cert, "tls_key": key}
    with pytest.raises(execsvc.UnauthenticatedError, match=words):
        execsvc.connect("local", listen="127.0.0.1:0", **files)


def test_a_missing_client_certificate_is_named(mutual_daemon, certificates):
    with pytest.raises(execsvc.UnauthenticatedError, match="needs a client certificate"):
        execsvc.connect(mutual_daemon.tcp, tls_ca=certificates.ca)


def test_a_foreign_or_expired_client_certificate_is_refused(mutual_daemon, certificates, tmp_path):
    for cert, key in (Certificates(tmp_path).client, certificates.issue("old", expired=True)):
        with pytest.raises(execsvc.UnauthenticatedError, match="refused the client certificate"):
            execsvc.connect(mutual_daemon.tcp, tls_ca=certificates.ca, tls_cert=cert, tls_key=key)


@pytest.mark.slow
@pytest.mark.parametrize("listen", [{}, {"listen": "127.0.0.1:0"}], ids=["unix", "tcp"])
def test_a_local_daemon_takes_a_certificate_and_is_trusted(certificates, listen):
    cert, key = certificates.issue("gpu-a.example")
    with execsvc.connect("local", tls_cert=cert, tls_key=key, **listen) as svc:
        assert svc.target.startswith("tls://" if listen else "unix:")
        with pickle.loads(pickle.dumps(svc)) as twin:
            assert twin.stats()["version"] == execsvc.__version__


@pytest.fixture
def bad_files(certificates, tmp_path):
    cert, key = certificates.server
    locked = serialization.load_pem_private_key(Path(key).read_bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"passphrase"),
    )
    (tmp_path / "locked").write_bytes(locked)
    (tmp_path / "text").write_text("not PEM")
    return {
        "is encrypted": (cert, tmp_path / "locked"),
        "is not the key of": (cert, certificates.client.key),
        "holds no private key": (cert, tmp_path / "text"),
        "holds no certificate": (tmp_path / "text", key),
        "cannot read tls_key": (cert, tmp_path / "missing"),
    }


def test_a_clients_bad_files_are_named(tls_daemon, certificates, bad_files):
    for words, (cert, key) in bad_files.items():
        with pytest.raises(execsvc.InvalidArgumentError, match=words):
            execsvc.connect(tls_daemon.tcp, tls_ca=certificates.ca, tls_cert=cert, tls_key=key)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["is encrypted", "is not the key of"])
def test_a_daemon_with_bad_files_does_not_start(bad_files, words):
    cert, key = bad_files[words]
    files = ("--tls-cert", cert, "--tls-key", key)
    result = run_command(*EXECSVC, "serve", "--listen", "127.0.0.1:0", *files, timeout=30)
    assert result.returncode > 0
    assert words in result.stderr
    assert "listening" not in result.stderr
    assert "Traceback" not in result.stderr


def test_a_closed_client_leaves_no_thread(tls_daemon, certificates):
    before = set(threading.enumerate())
    execsvc.connect(tls_daemon.tcp, tls_ca=certificates.ca).close()
    eventually(lambda: set(threading.enumerate()) <= before)
